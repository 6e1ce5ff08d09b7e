import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from gpuwarden.kube import kinds
from gpuwarden.kube.errors import ApiError
from gpuwarden.kube.mirror import Mirror
from gpuwarden.runtime.daemon import Background

CONFIG_MAP = kinds.Kind("ConfigMap", "configmaps")
DEVICE = {"driver": "nic.example.com", "pool": "rack/7", "device": "nic-0"}


def test_the_crds_in_manifests_are_what_the_command_prints():
    command = [sys.executable, "-m", "gpuwarden_controller", "crds"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    stored = Path(__file__).parents[2] / "manifests" / "crds.yaml"
    assert stored.read_text() == printed, "run `make manifests`"


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("gpu-1", {"gpu": "GPU-2"}, "named after its UUID"),
        ("device-a", {}, "either gpu or device"),
        ("gpu-1", {"gpu": "GPU-1", "device": DEVICE}, "either gpu or device"),
        ("gpu-1", {"device": DEVICE}, "starts with device-"),
        ("device-a", {"device": {"driver": "nic.example.com"}}, "pool: Required"),
    ],
)
async def test_the_api_server_refuses_a_quarantine_with_an_unclear_target(
    shared_sandbox, name, target, message
):
    body = {"metadata": {"name": name}, "spec": {"target": target}}
    with pytest.raises(ApiError, match=message):
        await shared_sandbox.client.create(kinds.QUARANTINE, body)


async def test_a_lagging_watch_does_not_take_back_our_own_writes(shared_sandbox):
    client, seen = shared_sandbox.client, []
    query = {"labelSelector": "mirror-test"}
    mirror = Mirror(
        client,
        CONFIG_MAP,
        lambda key, item: seen.append((key, item and item["data"]["n"])),
        namespace="kube-public",
        query=query,
    )

    async def make(name):
        meta = {"name": name, "namespace": "kube-public", "labels": {"mirror-test": ""}}
        return await client.create(CONFIG_MAP, {"metadata": meta, "data": {"n": "1"}})

    await mirror.relist()
    await make("edited")
    mirror.wrote(await client.patch(CONFIG_MAP, "edited", {"data": {"n": "2"}}, "kube-public"))
    mirror.wrote(doomed := await make("deleted"))
    await client.delete(CONFIG_MAP, "deleted", "kube-public")
    mirror.deleted("kube-public/deleted", doomed["metadata"]["uid"])
    await make("last")
    async with Background() as background:
        background.start("mirror", mirror.run())
        await shared_sandbox.until(lambda: ("kube-public/last", "1") in seen, "the watch")
    assert [(key.removeprefix("kube-public/"), n) for key, n in seen] == [
        ("edited", "2"),
        ("deleted", "1"),
        ("deleted", None),
        ("last", "1"),
    ]


async def test_a_background_task_that_dies_is_named():
    async def die():
        raise RuntimeError("a bug")

    async with Background() as background:
        background.start("lives", asyncio.Event().wait())
        background.start("dies", die())
        await asyncio.sleep(0)
        assert background.dead == ["dies"]
