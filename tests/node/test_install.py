"""The image and the chart, as they are shipped."""

import base64
import json
import ssl

import httpx
import pytest

from tests.node.cluster import DRIVER


def in_probe(cluster, *command):
    return cluster.run("kubectl", "-ngpuwarden", "exec", "ds/gpuwarden-probe", "--", *command)


async def probe_container(cluster):
    (pod,) = await cluster.daemon_pods("probe")
    return pod["status"]["containerStatuses"][0]


async def test_the_node_has_no_route_out(cluster):
    routes = json.loads(await cluster.on_node("ip -json route"))
    assert [route["dev"] for route in routes] == ["cni0"]


async def test_check_in_the_probes_pod_finds_nvml(cluster):
    done = await in_probe(cluster, "gpuwarden-probe", "check")
    assert done.returncode == 0, done.stdout + done.stderr
    assert cluster.node.uuid(7) in done.stdout


async def test_the_probe_sees_the_nodes_network_and_not_its_pods(cluster):
    routes = await in_probe(cluster, "cat", "/host/proc/net/route")
    assert "cni0" in routes.stdout, routes.stderr
    for path in ("/host/sys/class/net/lo", "/host/proc/sys/kernel/random/boot_id"):
        assert (await in_probe(cluster, "test", "-e", path)).returncode == 0, path


async def test_the_probe_finds_a_driver_that_was_restarted(cluster):
    await cluster.on_node(f"umount --recursive --lazy {DRIVER}")
    assert (await in_probe(cluster, "gpuwarden-probe", "check")).returncode == 3
    await cluster.start_driver()
    assert (await in_probe(cluster, "gpuwarden-probe", "check")).returncode == 0


async def test_the_api_takes_a_hold_over_tls_with_the_charts_authority(cluster):
    secret = await cluster.kubectl("-ngpuwarden", "get", "secret/gpuwarden-tls", "-ojson")
    authority = base64.b64decode(json.loads(secret)["data"]["ca.crt"]).decode()
    token = await cluster.token("automation", roles=["gpuwarden-automation"])
    address = (await cluster.daemon_pods("controller"))[0]["status"]["podIP"]
    hold = {"gpu": cluster.node.uuid(2), "effect": "NoSchedule", "reason": "a test"}
    post = {"json": hold, "extensions": {"sni_hostname": "gpuwarden.gpuwarden.svc"}}
    url = f"https://{address}:9470/v1/taints"

    verify = ssl.create_default_context(cadata=authority)
    async with httpx.AsyncClient(verify=verify, trust_env=False, timeout=60) as api:
        assert (await api.post(url, **post)).status_code == 401
        placed = await api.post(url, headers={"Authorization": f"Bearer {token}"}, **post)

    assert placed.status_code == 201, placed.text
    await cluster.until(lambda: cluster.rules("NoSchedule", "gpu-2"), "the fence")


async def test_the_probes_mounted_token_writes_no_other_nodes_report(cluster):
    mounted = await in_probe(cluster, "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")
    report = {"apiVersion": "gpuwarden.dev/v1alpha1", "kind": "GPUReport"}
    body = json.dumps(report | {"metadata": {"name": "node-2"}})

    as_probe = cluster.kubeconfig_for(mounted.stdout)
    done = await cluster.run("kubectl", "create", "-f-", stdin=body, kubeconfig=as_probe)

    assert "a probe may write only its own node's GPUReport" in done.stderr


@pytest.mark.long
async def test_the_liveness_check_restarts_a_frozen_probe_and_spares_the_controllers(cluster):
    before = await probe_container(cluster)
    await cluster.signal_container(before, "STOP")

    async def restarted():
        now = await probe_container(cluster)
        return now["restartCount"] > before["restartCount"] and now["ready"]

    await cluster.until(restarted, "the kubelet to restart the probe", timeout=240)
    for pod in await cluster.daemon_pods("controller"):
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
