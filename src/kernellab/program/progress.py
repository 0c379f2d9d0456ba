"""Explains a long silence, and says how much of a launch is left as soon as that can be told."""

import math
import time

from kernellab.program.report import Report, demangled
from kernellab.sim.access import Observer
from kernellab.sim.threads import Chunk, Threads

_PATIENCE_SECONDS = 5  # before a launch is explained; also the least time left that is worth a note
_LONGEST_SILENCE_SECONDS = 60
_PATIENCE_WITH_SHORT_LAUNCHES_SECONDS = 30


class Progress:
    """Of a whole run. Its notes come at intervals that double, so that many slow launches do not flood the output."""

    def __init__(self, report: Report) -> None:
        self._report, self._interval, self.due = report, _PATIENCE_SECONDS, -math.inf
        self._launches, self._seconds, self._unexplained_seconds = 0, 0.0, 0.0

    def count_launch(self, seconds: float, sanitizes: bool) -> None:
        """Thousands of short launches are as slow as one long one."""
        self._launches, self._seconds = self._launches + 1, self._seconds + seconds
        if seconds < _PATIENCE_SECONDS:
            self._unexplained_seconds += seconds
        if self._unexplained_seconds >= _PATIENCE_WITH_SHORT_LAUNCHES_SECONDS and time.monotonic() >= self.due:
            self.say(f"{self._launches:,} launches have taken {_duration(self._seconds)} so far.", sanitizes)

    def say(self, message: str, sanitizes: bool) -> None:
        if self._report.is_new("slow"):
            message += " The simulator is far slower than a GPU, and a smaller input shows the same bugs."
            if sanitizes:
                message += " With --no-sanitize it is quicker, and finds no races."
            message += " Ctrl-C stops it."
        self._report.note("note", message)
        self.due, self._unexplained_seconds = time.monotonic() + self._interval, 0.0
        self._interval = min(2 * self._interval, _LONGEST_SILENCE_SECONDS)


class LaunchProgress(Observer):
    def __init__(self, progress: Progress, symbol: str, sanitizes: bool) -> None:
        self._progress, self._symbol, self._sanitizes = progress, symbol, sanitizes
        self._began = time.monotonic()
        self._marks: list[tuple[float, int]] = []  # as each chunk began: the time, and the blocks that had run

    def begin(self, chunk: Chunk) -> None:
        self._blocks = chunk.geometry.blocks
        self._marks.append((time.monotonic(), chunk.first_thread // chunk.block_stride))

    def ran(self, block: object, threads: Threads) -> None:
        now = time.monotonic()
        if now < self._began + _PATIENCE_SECONDS or now < self._progress.due:
            return
        (began, done), blocks = self._marks[-1], f"its {self._blocks:,} blocks"
        if not done:
            state = f"is still running after {_duration(now - self._began)}"
            if self._blocks > (running := len(threads.chunk.blocks)):
                left = (now - began) * (self._blocks - running) / running
                state += f", in the first {running:,} of {blocks}. The rest may need over {_duration(left)}"
        elif (left := self._seconds_left()) >= _PATIENCE_SECONDS or now - began >= _PATIENCE_SECONDS:
            state = f"has run {done:,} of {blocks}, and needs about {_duration(left)} more"
        else:
            return
        self._progress.say(f"{demangled(self._symbol)} {state}.", self._sanitizes)

    def _seconds_left(self) -> float:
        """From the later half of the chunks, since the first also pay for each page of memory that is new."""
        (then, done_then), (now, done) = self._marks[(len(self._marks) - 1) // 2], self._marks[-1]
        return (now - then) * (self._blocks - done) / (done - done_then)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds)} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
