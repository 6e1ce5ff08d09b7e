"""Edits a GPUQuarantine's spec without losing anyone else's edit."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.kube.errors import ApiError, retry_delay
from gpuwarden.resources.quarantine import QuarantineSpec, QuarantineStatus
from gpuwarden_controller.cluster.caches import Caches
from gpuwarden_controller.interface.problems import Cause, Problem

T = TypeVar("T")
_ATTEMPTS = 30


class Specs:
    def __init__(self, client: Client, caches: Caches) -> None:
        self.writing: dict[str, QuarantineSpec] = {}
        """The writes that are on their way, by key."""
        self._client = client
        self._fleet = caches.fleet
        self._mirror = caches.mirrors[kinds.QUARANTINE]
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def edit(
        self, key: str, decide: Callable[[], Awaitable[tuple[QuarantineSpec | None, T]]]
    ) -> T:
        """`decide` gives the spec to store, if any, and the answer. It runs again on a conflict.

        It must await nothing after its look at the fleet's quarantine.
        """
        async with self._locks.setdefault(key, asyncio.Lock()):
            for attempt in range(_ATTEMPTS):
                await self._refresh(key)
                spec, answer = await decide()
                if spec is None or await self._store(key, spec):
                    return answer
                await asyncio.sleep(retry_delay(attempt, longest=2.0) / 10)
        raise Problem(Cause.UNAVAILABLE, f"GPUQuarantine {key} keeps changing; try again")

    async def await_status(
        self, key: str, check: Callable[[QuarantineStatus], bool], seconds: float
    ) -> bool:
        """Whether the status passes `check` within this time."""
        with suppress(TimeoutError, ApiError):
            async with asyncio.timeout(seconds):
                for attempt in itertools.count():
                    await asyncio.sleep(retry_delay(attempt, longest=1.0) / 2)
                    await self._refresh(key)
                    if (found := self._fleet.quarantines.get(key)) and check(found.status):
                        return True
        return False

    async def _refresh(self, key: str) -> None:
        before = self._fleet.quarantines.get(key)
        if item := await self._client.get(kinds.QUARANTINE, key):
            self._mirror.wrote(item)
        elif before:
            self._mirror.deleted(key, before.uid)
        if key in self._fleet.unreadable:
            detail = f"GPUQuarantine {key} can't be read by this version; upgrade gpuwarden"
            raise Problem(Cause.CONFLICT, detail)

    async def _store(self, key: str, spec: QuarantineSpec) -> bool:
        stored, body = self._fleet.quarantines.get(key), spec.to_json()
        if stored and stored.deleting:
            raise Problem(Cause.CONFLICT, f"GPUQuarantine {key} is being deleted; try again")
        self.writing[key] = spec
        try:
            if stored is None:
                item = {"metadata": {"name": key}, "spec": body}
                saved = await self._client.create(kinds.QUARANTINE, item)
            else:
                patch = {"metadata": {"resourceVersion": stored.version}, "spec": body}
                saved = await self._client.patch(kinds.QUARANTINE, key, patch)
        except ApiError as error:
            if error.status == 409 or (error.status == 404 and stored):
                return False
            raise
        finally:
            del self.writing[key]
        self._mirror.wrote(saved)
        return True
