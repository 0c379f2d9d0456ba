"""Repeats a launch without running it. The simulator is deterministic, so the same memory gives the same result."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kernellab import sim
from kernellab.program.allocations import Allocation
from kernellab.program.context import Launch
from kernellab.sim.access import LocatedAccess, Observer, Region


@dataclass(frozen=True)
class Effect:
    """What a launch needs of one allocation, and what it leaves there."""

    base: int
    size: int
    before: bytes | None  # None if it read none of it
    after: np.ndarray | None  # None if it changed none of it
    stored: np.ndarray | bool = True  # the bytes of `after` that count
    token: object = field(default_factory=object)  # stands for it in an allocation, without keeping its bytes alive

    def applies_to(self, allocation: Allocation | None) -> bool:
        if allocation is None or (allocation.base, allocation.size) != (self.base, self.size):
            return False
        return self.before is None or allocation.settled_by is self.token or _is_same(self.before, allocation.data)

    def apply_to(self, allocation: Allocation) -> None:
        if self.after is not None and allocation.settled_by is not self.token:
            np.copyto(allocation.data, self.after, where=self.stored)
        allocation.settle(self.token if self.before is None or self.after is None else None)


@dataclass(frozen=True)
class Outcome:
    effects: list[Effect]
    lines: dict[int, sim.Counters]

    def replay(self, region_at: Callable[[int], Allocation | None]) -> bool:
        """False, with nothing changed, if the launch would now see other values."""
        targets = []
        for effect in self.effects:
            if not effect.applies_to(allocation := region_at(effect.base)):
                return False
            targets.append(allocation)
        for effect, allocation in zip(self.effects, targets, strict=True):
            if allocation:
                effect.apply_to(allocation)
        return True

    @property
    def size(self) -> int:
        return sum(each.size * ((each.before is not None) + (each.after is not None)) for each in self.effects)


class Recorder(Observer):
    """Watches one launch. It gives up if that touches allocations of more than `budget` bytes.

    No observer hears TMA read a tensor map. So unless it `sees_every_read`, all that the launch touches counts as read.
    """

    def __init__(self, budget: int, sees_every_read: bool = True) -> None:
        self._budget, self._sees_every_read = budget, sees_every_read
        self._before: dict[Region, bytes] = {}
        self._stored: dict[Region, np.ndarray] = {}  # which bytes, of those allocations that it has not read

    def give_up(self) -> None:
        self._budget, self._before, self._stored = -1, {}, {}

    def touch(self, allocation: Allocation) -> None:
        if allocation in self._before:
            return
        self._budget -= allocation.size
        if self._budget < 0:
            self.give_up()
        else:
            self._before[allocation] = allocation.data.tobytes()
            if self._sees_every_read:
                self._stored[allocation] = np.zeros(allocation.size, np.uint8)

    def access(self, located: LocatedAccess) -> None:
        if (stored := self._stored.get(located.region)) is None:
            return
        if located.access.kind != "store":
            del self._stored[located.region]
            return
        size = located.access.dtype.itemsize
        ones = np.ones(size, np.uint8).view(f"u{size}")[0]
        located.scatter(stored[: len(stored) // size * size].view(ones.dtype), [ones] * located.access.count)

    def outcome(self, lines: dict[int, sim.Counters]) -> Outcome | None:
        return Outcome(list(map(self._effect, self._before)), lines) if self._budget >= 0 else None

    def _effect(self, region: Region) -> Effect:
        if (stored := self._stored.get(region)) is not None and stored.any():
            return Effect(region.base, region.size, None, region.data.copy(), bool(stored.all()) or stored.view(bool))
        before = self._before[region]
        return Effect(region.base, region.size, before, None if _is_same(before, region.data) else region.data.copy())


class Outcomes(dict[Launch, Outcome | None]):
    """Of the latest launches. None stands for one that was not recorded."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self._most = most
        self.most_bytes = most_bytes  # of all outcomes together

    def add(self, launch: Launch, outcome: Outcome | None) -> None:
        self[launch] = outcome
        while len(self) > self._most or sum(each.size for each in self.values() if each) > self.most_bytes:
            del self[next(iter(self))]


def _is_same(before: bytes, data: np.ndarray) -> bool:
    return before.startswith(data.data)  # a memcmp, which is several times as fast as NumPy's comparison
