"""A one-to-many index that is small when, as usual, there is only one."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Index(Generic[K, V]):
    def __init__(self) -> None:
        self._values: dict[K, tuple[V, ...]] = {}

    def __getitem__(self, key: K) -> tuple[V, ...]:
        return self._values.get(key, ())

    def keys(self) -> Collection[K]:
        return self._values.keys()

    def move(self, value: V, old: Iterable[K], new: Iterable[K]) -> None:
        """File `value` under the `new` keys instead of the `old` ones."""
        before, after = set(old), set(new)
        for key in before - after:
            if rest := tuple(other for other in self[key] if other != value):
                self._values[key] = rest
            else:
                self._values.pop(key, None)
        for key in after - before:
            self._values[key] = (*self[key], value)
