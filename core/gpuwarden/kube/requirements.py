"""What a cluster must serve, and what to tell someone whose cluster doesn't."""

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import NotServed
from gpuwarden.names import GROUP


def cure_for(kind: kinds.Kind) -> str:
    if kind.group == GROUP:
        return "install the CRDs with `gpuwarden crds | kubectl apply -f -`"
    if kind == kinds.RULE:
        return (
            "use Kubernetes 1.37, or on 1.33 to 1.36 switch on the DRADeviceTaints gate "
            "(from 1.35 DRADeviceTaintRules too) and its API version in --runtime-config"
        )
    return "use Kubernetes 1.34 or newer, or on 1.33 switch on DynamicResourceAllocation"


async def require(client: Client, *needed: kinds.Kind) -> None:
    for kind in needed:
        try:
            await client.discover(kind)
        except NotServed as error:
            raise NotServed(f"{error}; {cure_for(kind)}") from None
