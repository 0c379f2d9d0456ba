"""Times work on a real GPU, with events."""

import statistics
import time
from collections.abc import Callable, Mapping

from kernellab.errors import SetupError
from kernellab.runtime.device import array_module, device

_FLUSH_BYTES = 512 * 2**20  # many times any L2 cache
_FASTEST_FLUSH_SECONDS = 100e-6
_LONG_CALL_MS = 2000


def require_gpu() -> None:
    if not device().is_gpu:
        raise SetupError(
            f"Timing needs a GPU, and none is in use: {device().reason}. "
            "The simulator's time says nothing about a GPU's."
        )


def median_ms(launch: Callable[[], object], budget_ms: float = 150, most_repeats: int = 100) -> float:
    """The median time of `launch` after warming up, with the L2 cache flushed before each call."""
    timer = _Timer(launch, budget_ms, most_repeats)
    return statistics.median(timer.times(timer.repeats))


def median_wall_ms(call: Callable[[], object], budget_ms: float = 60) -> float:
    """By the host's clock, from an idle device until it is idle again. The caller has warmed it up.

    A call that takes seconds averages out its own noise, and is timed once.
    """
    require_gpu()
    gpu = array_module().cuda.Device()
    gpu.synchronize()
    times: list[float] = []
    while sum(times) < (_LONG_CALL_MS if len(times) < 3 else budget_ms) and len(times) < 300:
        began = time.perf_counter()
        call()
        gpu.synchronize()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def interleaved_medians_ms(launches: Mapping[str, Callable[[], object]], rounds: int = 4) -> dict[str, float]:
    """The median time of each launch, measured in interleaved rounds whose order alternates.

    Arithmetic heats a GPU until it throttles, which would otherwise favour whatever was timed first.
    """
    timers = {name: _Timer(launch, budget_ms=150, most_repeats=100) for name, launch in launches.items()}
    times: dict[str, list[float]] = {name: [] for name in timers}
    for round_number in range(rounds):
        for name, timer in list(timers.items())[:: -1 if round_number % 2 else 1]:
            times[name] += timer.times(-(-timer.repeats // rounds))
    return {name: statistics.median(each) for name, each in times.items()}


class _Timer:
    """Warms a launch up, and works out how many calls fit in the budget."""

    def __init__(self, launch: Callable[[], object], budget_ms: float, most_repeats: int) -> None:
        require_gpu()
        self._launch = launch
        launch()
        began = time.perf_counter()
        launch()
        # If the GPU reached the start event before the launch was queued, we would be timing Python.
        self._flushes = 2 + min(int((time.perf_counter() - began) / _FASTEST_FLUSH_SECONDS), 8)
        self.repeats = max(3, min(most_repeats, int(budget_ms / max(self.times(1)[0], 1e-3))))

    def times(self, repeats: int) -> list[float]:
        cp = array_module()
        flush = cp.empty(_FLUSH_BYTES, "u1")
        pairs = [(cp.cuda.Event(), cp.cuda.Event()) for _ in range(repeats)]
        for start, end in pairs:
            for _ in range(self._flushes):
                flush.data.memset_async(0, flush.nbytes)
            start.record()
            self._launch()
            end.record()
        pairs[-1][1].synchronize()
        return [cp.cuda.get_elapsed_time(start, end) for start, end in pairs]
