"""`gpuwarden-sim up`."""

import asyncio
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gpuwarden.errors import UserError
from gpuwarden.kube import kinds
from gpuwarden.kube.mirror import Mirror
from gpuwarden.policy import Policy, documents
from gpuwarden.resources.base import Json
from gpuwarden.runtime.daemon import stop_signal
from gpuwarden.text import counted
from gpuwarden_simulator.cli import registry
from gpuwarden_simulator.gpus import PROFILES
from gpuwarden_simulator.sandbox.cluster import Sandbox, open_sandbox
from gpuwarden_simulator.sandbox.daemons import Daemon
from gpuwarden_simulator.sandbox.names import one_of
from gpuwarden_simulator.sandbox.narration import Narrator
from gpuwarden_simulator.sandbox.plane.binaries import Binaries, find_binaries
from gpuwarden_simulator.sandbox.waiting import first_of


class Fleet(NamedTuple):
    nodes: int
    gpus: int
    profile: str
    pods: int
    evictor: bool


async def keep_up(
    name: str, fleet: Fleet, policy: Path | None, kubernetes: str, kube_bin: Path | None
) -> None:
    try:
        fleet = fleet._replace(profile=one_of(fleet.profile, PROFILES, "profile"))
    except ValueError as error:
        raise UserError(str(error)) from None
    if policy:
        documents.load(policy, Policy)
    with registry.register(name) as publish:
        binaries = await find_binaries(kubernetes, kube_bin)
        await first_of(_serve(binaries, name, fleet, policy, publish), stop_signal().wait())


async def _serve(
    binaries: Binaries,
    name: str,
    fleet: Fleet,
    policy: Path | None,
    publish: Callable[[registry.Entry], None],
) -> None:
    narrator = Narrator()
    narrator.did(f"start Kubernetes {binaries.version}")
    async with open_sandbox(binaries, evictor=fleet.evictor) as sandbox:
        sandbox.set_policy(policy or {})
        for number in range(1, fleet.nodes + 1):
            await sandbox.add_node(f"node-{number}", fleet.gpus, fleet.profile)
        # With the flags always there, turning repair on takes only an edit of the policy.
        controller, _ = await sandbox.start_gpuwarden(repair=True)
        await sandbox.workloads.create_deployment("work", fleet.pods)
        machines = {node.name: str(node.machine.directory) for node in sandbox.nodes.values()}
        publish(registry.Entry(str(sandbox.kubeconfig), machines))
        narrator.saw(
            f"gpuwarden watches {counted(fleet.nodes, 'node')} "
            f"of {counted(fleet.gpus, f'simulated {fleet.profile}')}"
        )
        await _print_access(narrator, sandbox, controller, name, policy or sandbox.policy_file)
        await first_of(_print_events(narrator, sandbox), _supervise(sandbox))


async def _print_access(
    narrator: Narrator, sandbox: Sandbox, controller: Daemon, name: str, policy: Path
) -> None:
    token = await sandbox.token("operator", roles=["gpuwarden-operator"])
    named = "" if name == "default" else f" --name {name}"
    narrator.heading("In another terminal:")
    for line in (
        f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}",
        f"export API={controller.url}",
        f"export TOKEN={token}",
        f"alias kubectl={shlex.quote(sandbox.plane.binaries['kubectl'])}",
        "",
        f"gpuwarden-sim inject{named} node-1/gpu-0 ecc-uncorrectable",
        "kubectl get gpuquarantines,devicetaintrules,pods",
        'curl -H "Authorization: Bearer $TOKEN" $API/v1/gpus',
        f"gpuwarden-sim inject{named} node-1/gpu-0 reset",
        "",
        f"# Kubernetes: {sandbox.plane.url}",
        f"# Policy, read again when you edit it: {policy}",
        f"# Logs: {sandbox.directory}/*/log",
    ):
        narrator.console.print(f"  {line}".rstrip())
    narrator.heading("Events follow. Ctrl-C stops everything.")


async def _print_events(narrator: Narrator, sandbox: Sandbox) -> None:
    def show(_key: str, event: Json | None) -> None:
        source = event and (event.get("reportingComponent") or event["source"].get("component"))
        if event and "gpuwarden" in (source or ""):
            about = event["involvedObject"]
            narrator.saw(f"{event['reason']} {about['kind']}/{about['name']}: {event['message']}")

    await Mirror(sandbox.client, kinds.EVENT, show).run()


async def _supervise(sandbox: Sandbox) -> None:
    """Starts a daemon again when it exits, as a kubelet would."""
    while True:
        await asyncio.sleep(1.0)
        sandbox.plane.check_running()
        for daemon in sandbox.daemons:
            if not daemon.running:
                await daemon.start(wait=False)
