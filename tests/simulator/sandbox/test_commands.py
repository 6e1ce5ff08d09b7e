"""`gpuwarden-sim` as a user runs it. The demo is run in tests/manifests/test_packages.py."""

import asyncio
import os
import re
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import psutil
import pytest
import rattler

from gpuwarden.errors import UserError
from gpuwarden.kube import kinds
from gpuwarden.kube.client import connect
from gpuwarden_simulator.sandbox.examples.jobs import TRAINING
from gpuwarden_simulator.sandbox.plane import binaries as installing
from gpuwarden_simulator.sandbox.plane.control_plane import switches
from gpuwarden_simulator.sandbox.waiting import until, until_no

pytestmark = pytest.mark.slow


@pytest.fixture
def sim(tmp_path, binaries):
    """Starts the program with a cache and a kubeconfig of its own."""
    (tmp_path / "scratch").mkdir()
    environment = os.environ | {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "TMPDIR": str(tmp_path / "scratch"),
        "KUBECONFIG": str(tmp_path / "users-kubeconfig"),
        "GPUWARDEN_KUBE_BIN": str(Path(binaries["kube-apiserver"]).parent),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    @asynccontextmanager
    async def start(*arguments):
        output = tmp_path / f"output-{len(list(tmp_path.iterdir()))}"
        with output.open("w") as file:
            command = [sys.executable, "-m", "gpuwarden_simulator", *arguments]
            process = await asyncio.create_subprocess_exec(
                *command, stdout=file, stderr=file, env=environment
            )
        process.output = output.read_text
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def run(*arguments):
        async with start(*arguments) as process:
            return await process.wait(), process.output()

    run.start, run.environment = start, environment
    return run


async def nothing_is_left(children, tmp_path):
    def alive():
        found = []
        for child in children:
            with suppress(psutil.NoSuchProcess):
                found += [child] if child.is_running() and child.status() != "zombie" else []
        return found

    await until_no(alive, "processes")
    await until_no(lambda: list((tmp_path / "scratch").iterdir()), "files")
    assert not (tmp_path / "users-kubeconfig").exists()


async def test_up_serves_a_cluster_for_inject_and_leaves_nothing_after_kill_9(
    sim, tmp_path, binaries
):
    async with sim.start("up", "--nodes=1", "--gpus=2", "--pods=0", "--no-evictor") as up:
        await until(lambda: "Ctrl-C" in up.output() or up.returncode, "the sandbox", 180)
        printed = dict(re.findall(r"export (\w+)=(\S+)", up.output()))
        assert printed.keys() == {"KUBECONFIG", "API", "TOKEN"}, up.output()
        code, text = await sim("up")
        assert (code, "already up" in text) == (2, True)

        assert await sim("inject", "node-1/gpu-1", "GPU-lost") == (0, "node-1/gpu-1: gpu-lost\n")
        async with connect("test", Path(printed["KUBECONFIG"])) as client:

            async def evicting():
                rules = [rule["spec"] for rule in await client.list_all(kinds.RULE)]
                return [r["deviceSelector"] for r in rules if r["taint"]["effect"] == "NoExecute"]

            assert [each["device"] for each in await until(evicting, "a rule")] == ["gpu-1"]
            await until(lambda: "GPUQuarantine/" in up.output(), "an Event on the screen")
            assert (await sim("inject", "node-1/gpu-1", "replace"))[0] == 0
            await until_no(lambda: client.list_all(kinds.RULE), "rules")
            if binaries.minor >= 34:  # The example is written for resource.k8s.io/v1.
                kubectl = (binaries["kubectl"], f"--kubeconfig={printed['KUBECONFIG']}")
                cache = f"--cache-dir={tmp_path}/kubectl"
                apply = await asyncio.create_subprocess_exec(
                    *kubectl, cache, "apply", "-k", TRAINING
                )
                assert await apply.wait() == 0
                running = {"fieldSelector": "status.phase=Running"}
                await until(lambda: client.list_all(kinds.POD, "default", running), "its pod")
        headers = {"Authorization": f"Bearer {printed['TOKEN']}"}
        async with aiohttp.request("GET", f"{printed['API']}/v1/gpus", headers=headers) as response:
            assert response.status == 200
        code, text = await sim("inject", "node-1/gpu-2", "reset")
        assert (code, "no GPU 'node-1/gpu-2'" in text) == (2, True)

        children = psutil.Process(up.pid).children(recursive=True)
        assert {"etcd", "kube-apiserver"} <= {child.name() for child in children}
        (manager,) = (child for child in children if child.name().startswith("kube-controller"))
        assert "device-taint-eviction" not in " ".join(manager.cmdline())
        up.kill()

    await nothing_is_left(children, tmp_path)
    code, text = await sim("inject", "node-1/gpu-0", "reset")
    assert (code, "is not up" in text) == (2, True)


@pytest.mark.parametrize("command", ["up", "demo"])
async def test_ctrl_c_while_starting_leaves_nothing_and_shows_no_traceback(sim, tmp_path, command):
    async with sim.start(command) as process:

        def started():
            children = psutil.Process(process.pid).children(recursive=True)
            return any(tmp_path.glob("scratch/*/kube-apiserver.log")) and children

        children = await until(started, "the API server to start")
        process.send_signal(signal.SIGINT)
        await process.wait()

    assert "Traceback" not in process.output()
    await nothing_is_left(children, tmp_path)


async def test_run_exits_1_and_says_what_it_saw_when_the_users_policy_fails(sim, tmp_path):
    (tmp_path / "policy.yaml").write_text("mode: observe\n")
    (tmp_path / "scenario.yaml").write_text(
        "steps:\n"
        "- inject: {gpu: node-1/gpu-0, what: gpu-lost}\n"
        "- expect: {phase: {node-1/gpu-0: Observed}}\n"
        "- expect: {fenced: [node-1/gpu-0], within: 1s}\n"
    )
    code, text = await sim("run", tmp_path / "scenario.yaml", "--policy", tmp_path / "policy.yaml")
    assert code == 1, text
    assert "fenced: expected node-1/gpu-0, saw none" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "no-such.yaml"], "can't read no-such.yaml"),
        (["up", "--profile=h10"], "nearest valid name is 'h100'"),
        (["up", "--name=../x"], "use letters, digits and dashes"),
        (["inject", "node-1/gpu-0", "rest"], "nearest valid name is 'reset'"),
    ],
)
async def test_bad_input_gets_one_line(sim, arguments, message):
    code, text = await sim(*arguments)
    assert (code, text.count("\n")) == (2, 1), text
    assert message in text


async def test_a_version_with_no_pinned_build_points_to_kube_bin():
    with pytest.raises(UserError, match=r"choose 1.33 or 1.34, or bring your own with --kube-bin"):
        await installing.find_binaries("1.37")


async def test_a_directory_without_the_programs_or_with_old_ones_is_refused(tmp_path):
    with pytest.raises(UserError, match="has no executable kube-apiserver"):
        await installing.find_binaries(kube_bin=tmp_path)
    for name in ("kube-apiserver", "kube-scheduler", "kube-controller-manager"):
        (tmp_path / name).write_text("#!/bin/sh\necho Kubernetes v1.32.1\n")
        (tmp_path / name).chmod(0o755)
    with pytest.raises(UserError, match=r"1.32.1 has no device taints"):
        await installing.find_binaries(kube_bin=tmp_path)


async def test_a_platform_with_no_build_is_told_to_bring_its_own(tmp_path, monkeypatch):
    channel = tmp_path / "empty-channel"
    (channel / "noarch").mkdir(parents=True)
    (channel / "noarch" / "repodata.json").write_text('{"packages": {}}')
    solve = rattler.solve
    monkeypatch.setattr(rattler, "solve", lambda _, *a, **k: solve([channel.as_uri()], *a, **k))
    monkeypatch.setattr(installing, "cache_directory", lambda: tmp_path)
    with pytest.raises(UserError, match=r"conda-forge has no Kubernetes .* give --kube-bin"):
        await installing.find_binaries()


@pytest.mark.parametrize(
    ("minor", "gate", "version"),
    [
        (33, "DynamicResourceAllocation", "v1alpha3"),
        (35, "DRADeviceTaintRules", "v1alpha3"),
        (36, "DRADeviceTaintRules", "v1beta2"),
    ],
)
def test_each_version_gets_the_switches_that_it_needs(minor, gate, version):
    gates, versions = switches(minor)
    assert gate in gates
    assert version in versions


def test_no_switch_is_named_once_device_taints_are_stable():
    assert switches(37) == ([], [])
