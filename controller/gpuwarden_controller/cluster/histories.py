"""Reads cards' histories. A fleet has too many to cache, so they are read when they are needed."""

from collections.abc import AsyncIterator, Callable

from pydantic import ValidationError

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError
from gpuwarden.log import log
from gpuwarden.resources.history import CardHistory, GPUHistory
from gpuwarden.resources.report import GPUReport, ReportStatus


async def read_histories(
    client: Client, name: str = "", on_unreadable: Callable[[str], None] | None = None
) -> AsyncIterator[CardHistory]:
    """Every card's, or only the one with this name. One that is malformed is told of, or logged."""
    query = {"fieldSelector": f"metadata.name={name}"} if name else {}
    async for page in client.pages(kinds.HISTORY, query=query):
        for item in page["items"]:
            try:
                yield GPUHistory.model_validate(item).spec
            except ValidationError as error:
                bad = item["metadata"]["name"]
                if on_unreadable:
                    on_unreadable(bad)
                else:
                    log.error("can't read a history", name=bad, error=str(error))


async def find_history(client: Client, name: str = "", serial: str = "") -> CardHistory | None:
    """By the card's name, or else its serial number. A caller who may not read them finds none."""
    try:
        async for history in read_histories(client, name):
            if name or history.serial == serial:
                return history
    except ApiError as error:
        if error.status not in (403, 404):
            raise
    return None


async def read_report(client: Client, node: str) -> ReportStatus | None:
    """The cache drops what only the record of a card needs, such as counters and log lines."""
    found = await client.find(kinds.REPORT, node) if node else None
    try:
        return GPUReport.model_validate(found).status if found else None
    except ValidationError:
        return None
