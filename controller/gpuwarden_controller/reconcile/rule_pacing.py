"""Keeps rule writes to one pool apart, for the evictor of Kubernetes 1.33 and 1.34.

When two changes to one slice's rules reach that evictor together, it keeps an outdated copy of
the slice for good. It may then miss an eviction, or evict from a GPU whose rules are long gone.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

GAP_SECONDS = 0.01


class RulePacing:
    def __init__(self) -> None:
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, pool: str) -> AsyncIterator[None]:
        lock = self._turns.setdefault(pool, asyncio.Lock())
        await lock.acquire()
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(GAP_SECONDS, lock.release)
