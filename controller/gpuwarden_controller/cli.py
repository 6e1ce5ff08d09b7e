"""The `gpuwarden` command."""

import asyncio
from pathlib import Path
from typing import Annotated

from gpuwarden.commands import flag, program, run_program
from gpuwarden.daemon import listen
from gpuwarden.logs import configure_logs
from gpuwarden.resources.crds import render
from gpuwarden_controller.repair_jobs import RepairSite
from gpuwarden_controller.service import Options, serve

app = program("Takes one bad GPU out of a Kubernetes cluster, instead of a node of eight.")


@app.command()
def controller(
    policy: Annotated[Path | None, flag("policy", "The policy file; it is reloaded.")] = None,
    address: Annotated[str, flag("listen", "HOST:PORT for HTTP.")] = "127.0.0.1:9470",
    namespace: Annotated[
        str | None, flag("namespace", "Holds the Lease. Default: the pod's or the context's.")
    ] = None,
    allow_known_bad_version: Annotated[
        bool, flag("allow-known-bad-version", "Create rules even on Kubernetes 1.36.0 to 1.36.2.")
    ] = False,
    repair_namespace: Annotated[
        str | None, flag("repair-namespace", "Where repair Jobs run. Without it, none does.")
    ] = None,
    repair_image: Annotated[
        str, flag("repair-image", "The default reset Job's image; it needs chroot.")
    ] = "debian:stable-slim",
    repair_driver_root: Annotated[
        str, flag("repair-driver-root", "The host path that holds the driver and nvidia-smi.")
    ] = "/",
) -> None:
    """Run the controller: turn faults and holds into DeviceTaintRules."""
    configure_logs()
    site = (
        RepairSite(repair_namespace, repair_image, repair_driver_root) if repair_namespace else None
    )
    asyncio.run(serve(Options(policy, listen(address), namespace, allow_known_bad_version, site)))


@app.command()
def crds() -> None:
    """Print the CustomResourceDefinitions."""
    print(render(), end="")


def main() -> None:
    run_program(app, "gpuwarden")
