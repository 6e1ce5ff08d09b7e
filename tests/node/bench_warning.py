"""`make bench-node`: from an Xid to the job's own process. It measures, and has no target."""

import time
from functools import partial
from statistics import median

from gpuwarden.names import EVICT_AT_ANNOTATION
from gpuwarden_simulator.bench.bodies import XID
from gpuwarden_simulator.bench.figures import percentile
from gpuwarden_simulator.sandbox.workloads import toleration

ROUNDS, GPUS = 13, range(8)
# A line for each change. The pod reads the same clock as this process.
LISTENER = f"""
import pathlib, time
before = False
while True:
    try:
        warned = "{EVICT_AT_ANNOTATION}" in pathlib.Path("/etc/podinfo/annotations").read_text()
    except FileNotFoundError:  # The kubelet is swapping it.
        continue
    if warned != before:
        print("warned" if warned else "withdrawn", time.time(), flush=True)
    before = warned
    time.sleep(0.01)
"""
ANNOTATIONS = {"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}}


async def test_how_long_a_warning_takes_to_reach_a_process(cluster):
    async def heard(gpu, word, times):
        lines = (await cluster.logs(f"job-{gpu}")).splitlines()
        stamps = [float(line.split()[1]) for line in lines if line.startswith(word)]
        return len(stamps) == times and stamps[-1]

    for gpu in GPUS:
        await cluster.start_pod(
            f"job-{gpu}",
            f"gpu-{gpu}",
            tolerations=[toleration(3600)],
            container={
                "command": ["python", "-c", LISTENER],
                "volumeMounts": [{"name": "podinfo", "mountPath": "/etc/podinfo"}],
            },
            volumes=[{"name": "podinfo", "downwardAPI": {"items": [ANNOTATIONS]}}],
        )
    samples = []
    for count in range(1, ROUNDS + 1):
        for gpu in GPUS:
            began = time.time()
            cluster.node.machine.raise_xids(gpu, [XID])
            seen = await cluster.until(partial(heard, gpu, "warned", count), "the warning", 120)
            samples.append(1000 * (seen - began))
        await cluster.heal()
        for gpu in GPUS:
            await cluster.until(partial(heard, gpu, "withdrawn", count), "its withdrawal", 120)

    assert min(samples) > 0
    print(
        f"\nXid to the job's own process, {len(samples)} times: "
        f"median {median(samples):.0f} ms, p99 {percentile(samples, 99):.0f} ms"
    )
