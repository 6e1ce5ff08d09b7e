"""Finds the cluster: KUBECONFIG, else the pod's own account, else ~/.kube/config."""

import os
from pathlib import Path
from typing import NamedTuple

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config

from gpuwarden.errors import UserError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Credentials(NamedTuple):
    configuration: Configuration
    namespace: str

    @property
    def host(self) -> str:
        return str(self.configuration.host).rstrip("/")


def _kubeconfig(given: Path | None) -> str | None:
    """The path list to read, or None inside a pod."""
    paths = str(given or os.environ.get("KUBECONFIG", ""))
    if not paths and "KUBERNETES_SERVICE_HOST" in os.environ:
        return None
    paths = paths or "~/.kube/config"
    files = [
        file for path in paths.split(os.pathsep) if (file := Path(path).expanduser()).is_file()
    ]
    if not any(file.stat().st_size for file in files):
        raise UserError(
            f"no cluster: {paths} {'is empty' if files else 'does not exist'}; set KUBECONFIG, "
            "or start a sandbox with `gpuwarden-sim up`"
        )
    return paths


async def load_credentials(kubeconfig: Path | None = None) -> Credentials:
    """Reads everything afresh, so calling it again picks up a rotated token."""
    paths = _kubeconfig(kubeconfig)
    configuration = Configuration()
    # From 3.13, Python refuses an authority with no key identifier. Older clusters have those, and
    # kubectl accepts them. The chain and the host name are still checked.
    configuration.disable_strict_ssl_verification = True
    try:
        if paths is None:
            load_incluster_config(configuration, try_refresh_token=False)
            return Credentials(configuration, _POD_NAMESPACE.read_text().strip())  # noqa: ASYNC240
        loader = await load_kube_config(
            paths, client_configuration=configuration, persist_config=False
        )
        context = loader.current_context or {}
        return Credentials(configuration, context.get("context", {}).get("namespace", "default"))
    except Exception as error:
        # The loader raises whatever a malformed file leads it into, and YAML errors quote the
        # file, which may hold a token: only the first line is safe to show.
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        source = paths or "the pod's service account"
        raise UserError(f"no cluster: can't use {source} ({cause}); check KUBECONFIG") from None
