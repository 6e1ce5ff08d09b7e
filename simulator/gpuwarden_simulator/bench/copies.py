"""Copies all that the API server stored for one node, byte for byte but for names and UIDs."""

import uuid
from collections.abc import Mapping
from typing import NamedTuple, Self

from gpuwarden.kube import kinds
from gpuwarden.kube.client import Client
from gpuwarden.names import NVIDIA_DRIVER
from gpuwarden_simulator.bench.bodies import NAMESPACE
from gpuwarden_simulator.bench.etcd import Etcd, key_of

KINDS = (kinds.NODE, kinds.SLICE, kinds.REPORT, kinds.POD, kinds.CLAIM)


class Original(NamedTuple):
    stored: dict[bytes, bytes]
    uids: list[str]

    @classmethod
    async def read(cls, client: Client, etcd: Etcd, node: str, jobs: list[str]) -> Self:
        places = [(kinds.NODE, node, ""), (kinds.REPORT, node, "")]
        places += [(kinds.SLICE, f"{node}-{NVIDIA_DRIVER}-0", "")]
        places += [(kind, job, NAMESPACE) for job in jobs for kind in (kinds.POD, kinds.CLAIM)]
        stored = {key_of(*place): await etcd.get(key_of(*place)) for place in places}
        found = [await client.get(*place) for place in places]
        return cls(stored, [item["metadata"]["uid"] for item in found if item])

    def copy(self, names: Mapping[str, str]) -> dict[bytes, bytes]:
        """Each new name must be as long as the old one, because protobuf stores lengths."""
        changes = {**names, **{uid: str(uuid.uuid4()) for uid in self.uids}}
        assert all(len(old) == len(new) for old, new in changes.items())

        def changed(text: bytes) -> bytes:
            for old, new in changes.items():
                text = text.replace(old.encode(), new.encode())
            return text

        return {changed(key): changed(value) for key, value in self.stored.items()}
