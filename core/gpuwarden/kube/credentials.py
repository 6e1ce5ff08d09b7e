"""Finds the cluster: KUBECONFIG, else the pod's own account, else ~/.kube/config."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpuwarden.errors import UserError

if TYPE_CHECKING:
    from kubernetes_asyncio.client import Configuration

ACCOUNT_VARIABLE = "GPUWARDEN_ACCOUNT_DIR"
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


@dataclass
class PodAccount:
    """The fields of kubernetes-asyncio's Configuration that a client reads."""

    host: str
    api_key: dict[str, str]
    ssl_ca_cert: str
    verify_ssl: bool = True
    cert_file = key_file = tls_server_name = proxy = None


class Credentials(NamedTuple):
    configuration: "Configuration | PodAccount"
    namespace: str

    @property
    def host(self) -> str:
        return str(self.configuration.host).rstrip("/")

    def tls(self) -> ssl.SSLContext:
        given = self.configuration
        context = ssl.create_default_context(cafile=given.ssl_ca_cert)
        # From 3.13, Python refuses an authority with no key identifier. Older clusters have those,
        # and kubectl accepts them. The chain and the host name are still checked.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if given.cert_file:
            context.load_cert_chain(given.cert_file, given.key_file)
        if not given.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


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


def _from_pod() -> Credentials:
    folder = Path(os.environ.get(ACCOUNT_VARIABLE) or _ACCOUNT)
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    if not (token := (folder / "token").read_text().strip()):
        raise ValueError("its token is empty")
    account = PodAccount(url, {"BearerToken": f"Bearer {token}"}, str(folder / "ca.crt"))
    return Credentials(account, (folder / "namespace").read_text().strip())


async def load_credentials(kubeconfig: Path | None = None) -> Credentials:
    """Reads everything afresh, so calling it again picks up a rotated token."""
    paths = _kubeconfig(kubeconfig)
    try:
        if paths is None:
            return _from_pod()
        # This import takes 60 MiB, which a probe would pay on every node.
        from kubernetes_asyncio import client, config

        configuration = client.Configuration()
        loader = await config.load_kube_config(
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
