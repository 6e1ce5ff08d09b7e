"""When the writes that only inform may go: Events, histories and the like."""

import asyncio

_AFTER_A_FENCE_SECONDS = 0.1


class Lull:
    """No plan is under way, and no fence is recent.

    A storm leaves short gaps between its plans. A write that began in one would be in the way of
    the next fence.
    """

    def __init__(self, idle: asyncio.Event) -> None:
        self._idle = idle
        self._begins_at = 0.0

    def note_fence(self) -> None:
        self._begins_at = asyncio.get_running_loop().time() + _AFTER_A_FENCE_SECONDS

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        while not self._idle.is_set() or loop.time() < self._begins_at:
            await asyncio.sleep(self._begins_at - loop.time())
            await self._idle.wait()
