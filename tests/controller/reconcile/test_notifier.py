import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from gpuwarden.resources.history import CardHistory, Incident
from gpuwarden.resources.quarantine import QuarantineStatus
from gpuwarden_controller.planning.records.history import News
from gpuwarden_controller.reconcile import notifier
from gpuwarden_simulator.sandbox.waiting import until


@asynccontextmanager
async def receiver(url_file, status=200):
    """A webhook on loopback. Gives the list of what it has been sent."""
    received = []

    async def take(request):
        received.append(await request.json())
        return web.Response(status=status)

    app = web.Application()
    app.router.add_post("/secret-path", take)
    async with Server(app) as server:
        await asyncio.to_thread(url_file.write_text, f"{server.make_url('/secret-path')}\n")
        yield received


@pytest.fixture
async def tell(tmp_path):
    results = []
    sender = notifier.Notifier(tmp_path / "url", results.append, period=0.3)
    running = asyncio.create_task(sender.run())

    def one(news=News.OPENED, **fields):
        incident = Incident(started_at=datetime.now(UTC), fault="gpu-lost", node="n", **fields)
        sender.tell(news, CardHistory(gpu="GPU-1"), incident, QuarantineStatus(remedy="reboot"))

    one.results = results
    yield one
    running.cancel()


async def test_users_text_cant_mention_a_channel_or_make_a_link(tell, tmp_path):
    async with receiver(tmp_path / "url") as received:
        tell(message="<!channel> <https://example.com|click> \x1b[2J")
        (message,) = await until(lambda: received, "the message")
    assert not set("<>\x1b") & set(message["text"])
    assert "&lt;!channel&gt;" in message["text"] and message["message"].startswith("<!channel>")


async def test_nobody_is_told_to_reboot_a_node_whose_jobs_gpuwarden_waits_for(tell, tmp_path):
    async with receiver(tmp_path / "url") as received:
        tell()
        (message,) = await until(lambda: received, "the message")
    assert "only if it gets the condition GPUNeedsReboot" in message["nextStep"]


async def test_a_storm_becomes_a_summary_that_loses_no_count(tell, tmp_path):
    async with receiver(tmp_path / "url") as received:
        for _ in range(1000):
            tell()
        tell(News.NEEDS_PERSON, needs_person="it failed again")
        await until(lambda: len(received) == 6, "the summary")
    summary = received[-1]
    assert [row["count"] for row in summary["counts"]] == [995, 1]
    assert (len(summary["incidents"]), summary["incidents"][0]["event"]) == (20, "needs-person")


async def test_a_refusing_or_dead_receiver_is_counted_and_its_url_never_logged(
    tell, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(notifier, "_RETRY_SECONDS", (0.01,))
    async with receiver(tmp_path / "url", status=500) as received:
        tell()
        await until(lambda: tell.results, "it to give up")
    tell()
    await until(lambda: len(tell.results) == 2, "it to give up again")
    assert (len(received), tell.results) == (2, ["failed", "failed"])
    assert "secret-path" not in "".join(capsys.readouterr())
