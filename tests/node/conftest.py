"""The `cluster` fixture: the project's image and chart under a real kubelet, containerd and runc.

`make test-node ARGS='-k reset'` runs these tests, in the node's own network. It has
eight simulated H100s and the GPU Operator's layout. Kubernetes' evictor is off.

    async def test_a_broken_gpu_loses_its_pod(cluster):
        await cluster.start_pod("train", "gpu-0")
        cluster.node.machine.inject(0, "ecc-uncorrectable")
        await cluster.until_no(cluster.pods, "the pod")

It reads and waits as the `sandbox` fixture does (see tests/conftest.py), and cluster.py adds
.start_pod(), .pods(), .logs(), .helm(), .use_policy() and .on_node(script). The images are
supplies.IMAGE and supplies.BASE_IMAGE. A pod can mount any host path that everyone may read, and
can write beneath .namespaces.directory. After each test the workloads go and the GPUs are healed.
"""

from pathlib import Path

import pytest

from tests.node.cluster import open_cluster
from tests.node.namespaces import Namespaces


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker("node")
        item.add_marker(pytest.mark.timeout(600))


@pytest.fixture(scope="session")
async def shared_cluster(binaries):
    async with open_cluster(binaries, Namespaces.inherited()) as cluster:
        yield cluster


@pytest.fixture
async def cluster(shared_cluster, request):
    failed = request.session.testsfailed
    yield shared_cluster
    if request.session.testsfailed > failed:
        print(await shared_cluster.describe())
    await shared_cluster.clean()
