"""A reset on a node that is laid out as the GPU Operator's, and the bug report before it."""

import json

import pytest

from gpuwarden.kube import kinds
from tests.node.cluster import DRIVER
from tests.node.kubelet import NODE
from tests.node.supplies import BASE_IMAGE
from tests.node.test_repair import until_event

EXPORTER = "nvidia.com/gpu.deploy.dcgm-exporter-dra"
REPORTS = "/var/log/gpuwarden"
BUG_REPORT = f"{DRIVER}/usr/bin/nvidia-bug-report.sh"
# It attaches as an NVML client does, opens what stands for the device nodes, and is slow to leave.
HOLDER = """
import fcntl, pathlib, signal, sys, time
pathlib.Path("/proc/self/comm").write_text(sys.argv[1])
files = [path.open() for path in pathlib.Path("/attached").iterdir()]
for file in files:
    fcntl.flock(file, fcntl.LOCK_SH)
files += [open(f"/dev/nvidia{minor}", "w") for minor in sys.argv[2:]]
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(8), sys.exit()))
time.sleep(3600)
"""


@pytest.fixture
async def node(cluster):
    await cluster.use_policy("repair")
    yield cluster.node
    await cluster.kubectl("delete", "daemonsets", "--all")
    await cluster.on_node(f"rm -rf {BUG_REPORT} {REPORTS}")


async def start_holder(cluster, name, selector, minors=range(8)):
    container = {
        "name": "main",
        "image": BASE_IMAGE,
        "command": ["python", "-c", HOLDER, name, *map(str, minors)],
        "volumeMounts": [{"name": "attached", "mountPath": "/attached"}],
        "readinessProbe": {"exec": {"command": ["ls", f"/dev/nvidia{minors[-1]}"]}},
    }
    attached = {"path": str(cluster.node.machine.directory / "attached")}
    volumes = [{"name": "attached", "hostPath": attached}]
    pod = {"nodeSelector": selector, "containers": [container], "volumes": volumes}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    body = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": spec}
    await cluster.kubectl("create", "-f-", stdin=json.dumps(body))
    await cluster.kubectl("rollout", "status", f"daemonset/{name}", "--timeout=120s")


async def install_bug_report(cluster, body):
    """Like NVIDIA's, the script takes `--output-file FILE` and writes FILE.gz."""
    await cluster.on_node(
        f"cat > {BUG_REPORT} <<'END'\n#!/bin/sh\n{body}\nEND\nchmod +x {BUG_REPORT}"
    )


async def uids(pods):
    return [pod["metadata"]["uid"] for pod in await pods]


async def label(cluster, key=EXPORTER):
    return (await cluster.client.get(kinds.NODE, NODE))["metadata"]["labels"][key]


async def test_the_exporter_leaves_for_a_reset_and_returns_while_the_probe_stays(cluster, node):
    await start_holder(cluster, "dcgm-exporter", {EXPORTER: "true"})
    await install_bug_report(cluster, 'cp /machine/machine.json "$2.gz"')
    await cluster.on_node(
        f"mkdir -p {REPORTS}; cd {REPORTS}; touch notes\n"
        "for day in 1 2 3 4 5 6 7 8 9; do touch -d 2020-01-0$day GPU-old-${day}Z.log.gz; done"
    )
    await cluster.start_pod("neighbour", "gpu-4")
    probe = await uids(cluster.daemon_pods("probe"))
    exporter = await uids(cluster.pods("app=dcgm-exporter"))
    node.machine.inject(3, "ecc-uncorrectable")
    broken = (node.machine.directory / "machine.json").read_text()

    assert "attempt 1" in await until_event(cluster, "RepairSucceeded")
    await cluster.until_no(cluster.rules, "a rule")
    await cluster.kubectl("rollout", "status", "daemonset/dcgm-exporter", "--timeout=120s")

    assert await label(cluster) == "true"
    (returned,) = await uids(cluster.pods("app=dcgm-exporter"))
    assert returned not in exporter
    assert await uids(cluster.daemon_pods("probe")) == probe
    assert await cluster.workloads.running("neighbour")
    assert await cluster.on_node(f"cat {REPORTS}/{node.uuid(3)}-*.log.gz") == broken
    others = (await cluster.on_node(f"ls {REPORTS} | grep -v {node.uuid(3)}")).split()
    assert others == [*(f"GPU-old-{day}Z.log.gz" for day in range(3, 10)), "notes"]


@pytest.mark.long
async def test_a_refused_reset_names_the_process_and_the_exporter_returns(cluster, node):
    await start_holder(cluster, "dcgm-exporter", {EXPORTER: "true"})
    await start_holder(cluster, "own-monitor", {}, minors=[5])
    await start_holder(cluster, "elsewhere", {}, minors=[55])
    node.machine.inject(5, "ecc-uncorrectable")

    said = await until_event(cluster, "RepairFailed")
    assert "held open by own-monitor (pid " in said
    assert "dcgm-exporter" not in said and "elsewhere" not in said

    await until_event(cluster, "Escalated")
    await cluster.kubectl("rollout", "status", "daemonset/dcgm-exporter", "--timeout=120s")
    assert await label(cluster) == "true"
    assert "No such file" in await cluster.on_node(f"cat {REPORTS}/{node.uuid(5)}-*.log.failed")


@pytest.mark.long
async def test_a_bug_report_that_grows_and_hangs_is_cut_short_and_the_reset_runs(cluster, node):
    await install_bug_report(cluster, 'cat /machine/kmsg > "$2.gz"; yes >> "$2.gz"; sleep 3600')
    node.machine.inject(2, "ecc-uncorrectable")

    assert "attempt 1" in await until_event(cluster, "RepairSucceeded")
    assert int(await cluster.on_node(f"stat -c %s {REPORTS}/{node.uuid(2)}-*")) == 64 << 20


@pytest.mark.long
async def test_a_directory_that_cant_be_made_costs_only_the_bug_report(cluster, node):
    await cluster.on_node(f"rm -rf {REPORTS}; touch {REPORTS}")
    node.machine.inject(1, "ecc-uncorrectable")

    assert "gpuwarden-reports" in await until_event(cluster, "RepairNotStarted")
    assert "attempt 1" in await until_event(cluster, "RepairSucceeded")


async def test_an_uninstall_puts_a_paused_label_back(cluster):
    dcgm = "nvidia.com/gpu.deploy.dcgm-dra"
    await cluster.kubectl("-ngpuwarden", "scale", "deployment/gpuwarden-controller", "--replicas=0")
    await cluster.until_no(lambda: cluster.daemon_pods("controller"), "a controller", 120)
    await cluster.kubectl("label", f"node/{NODE}", f"{dcgm}=paused-for-gpu-reset")
    try:
        await cluster.plane.output("helm", "uninstall", "gpuwarden", "-ngpuwarden", "--wait")
        assert await label(cluster, dcgm) == "true"
    finally:
        await cluster.helm("install")
        await cluster.until_rolled_out()
