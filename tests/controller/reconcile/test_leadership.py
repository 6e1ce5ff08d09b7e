"""Two processes never write at once, whatever becomes of the Lease, whose times are cut short."""

import asyncio

import pytest

from gpuwarden import names
from gpuwarden.kube import kinds
from gpuwarden.policy.file import PolicyFile
from gpuwarden_controller.reconcile import leadership
from gpuwarden_simulator.sandbox.cluster import NAMESPACE
from tests.controller.reconcile.looking import holder


@pytest.fixture
async def stand(sandbox, monkeypatch):
    for name, seconds in {"LEASE": 3, "_WRITE": 2, "_RENEW": 0.4, "_POLL": 0.1}.items():
        monkeypatch.setattr(leadership, f"{name}_SECONDS", seconds)
    tasks = []

    def start():
        candidate = leadership.Leadership(sandbox.client, NAMESPACE, PolicyFile(None))
        tasks.append(asyncio.create_task(candidate.run(asyncio.Event().wait)))
        return candidate, tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def test_a_newcomer_that_finds_the_lease_deleted_waits_for_the_old_leader(sandbox, stand):
    old, _ = stand()
    await sandbox.until(lambda: old.leading, "the first leader")
    # From here on it can't reach the Lease, so it writes on until its time is up.
    old._try = asyncio.Event().wait
    await sandbox.client.delete(kinds.LEASE, names.LEASE, NAMESPACE)
    new, _ = stand()

    await sandbox.until(lambda: new.leading, "the second leader")

    assert not old.leading


async def test_one_that_stops_while_it_waits_leaves_the_lease_to_run_out(sandbox, stand):
    waiting, task = stand()
    await sandbox.until(lambda: holder(sandbox), "the new Lease")
    task.cancel()
    await asyncio.wait([task])
    assert await holder(sandbox) == waiting.identity
