"""`gpuwarden put-back`"""

from gpuwarden.kube.choice import Cluster
from gpuwarden.kube.client import connect
from gpuwarden.text import counted
from gpuwarden_controller.cli.session import AGENT
from gpuwarden_controller.reconcile.put_back import put_back_replicas, remove_placeholders
from gpuwarden_controller.reconcile.remedies.gpu_clients import unpause_all


async def everything(cluster: Cluster) -> int:
    async with connect(AGENT, *cluster) as client:
        print(f"Unpaused the labels of {counted(await unpause_all(client), 'node')}.")
        print(f"Put back {counted(await put_back_replicas(client), 'replica')}.")
        print(f"Removed {counted(await remove_placeholders(client), 'placeholder')}.")
    return 0
