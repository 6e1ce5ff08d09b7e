"""What a model's clients see when its GPU goes bad. bench_serving.py measures more cases."""

from gpuwarden_simulator.sandbox.names import GpuName
from tests.node.traffic import serve_model, traffic_to, until_moved


async def test_a_lone_replica_leaves_a_throttled_gpu_and_no_request_fails(cluster):
    served = await serve_model(cluster, replicas=1, load_seconds=2)
    ((place, pod),) = (await served.places()).items()

    async with traffic_to(cluster, served, replicas=1) as traffic:
        cluster.node.machine.inject(GpuName.parse(place).minor, "thermal-throttle")
        await until_moved(cluster, served, [pod])

    assert (traffic.failed, traffic.seconds_short) == (0, 0)
    assert place not in await served.places()
