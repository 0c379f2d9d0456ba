"""Explains a long silence, and says how much of a launch is left as soon as that can be told."""

import math
import os
import time

from kernellab.program.report import Report, demangled
from kernellab.sim.access import Observer
from kernellab.sim.threads import Chunk, Threads

_PATIENCE_SECONDS = 5  # before a launch is explained; also the least time left that is worth a note
_LONGEST_SILENCE_SECONDS = 60
_MANY_LAUNCHES, _PATIENCE_WITH_MANY_SECONDS = 10, 20


class Progress:
    """Of a whole run. Its notes come at intervals that double, so that many slow launches do not flood the output."""

    def __init__(self, report: Report) -> None:
        self._report, self._interval, self.due = report, _PATIENCE_SECONDS, -math.inf
        self._launches, self._last_note = 0, (0, time.process_time())  # the launches and our own time, as they were

    def count_launch(self, sanitizes: bool) -> None:
        """Thousands of short launches are as slow as one long one. The time that the host's code takes is left out."""
        self._launches += 1
        launches, seconds = self._last_note
        is_long = time.process_time() - seconds >= max(_PATIENCE_WITH_MANY_SECONDS, self._interval)
        if is_long and self._launches - launches >= _MANY_LAUNCHES:
            self.say(f"The program is still running, after {self._launches:,} launches.", sanitizes)

    def say(self, message: str, sanitizes: bool) -> None:
        if self._report.is_new("slow"):
            message += " The simulator is far slower than a GPU, and a smaller input shows the same bugs."
            if sanitizes:
                message += " With --no-sanitize it is quicker, and finds no races."
            message += " Ctrl-C stops it."
        self._report.note("note", message)
        self.due, self._last_note = time.monotonic() + self._interval, (self._launches, time.process_time())
        self._interval = min(2 * self._interval, _LONGEST_SILENCE_SECONDS)


class LaunchProgress(Observer):
    def __init__(self, progress: Progress, symbol: str, sanitizes: bool) -> None:
        self._progress, self._symbol, self._sanitizes = progress, symbol, sanitizes
        self._began = time.monotonic()
        self._marks: list[tuple[float, int]] = []  # as each chunk began: `_steady_time`, and the blocks that had run

    def begin(self, chunk: Chunk) -> None:
        self._blocks = chunk.geometry.blocks
        self._chunk_began = time.monotonic()
        self._marks.append((_steady_time(), chunk.first_thread // chunk.block_stride))

    def ran(self, block: object, threads: Threads) -> None:
        now = time.monotonic()
        if now < self._began + _PATIENCE_SECONDS or now < self._progress.due:
            return
        began, done, blocks = self._chunk_began, self._marks[-1][1], f"its {self._blocks:,} blocks"
        if not done:
            state = f"is still running after {_duration(now - self._began)}"
            if self._blocks > (running := len(threads.chunk.blocks)):
                left = (_steady_time() - self._marks[-1][0]) * (self._blocks - running) / running
                state += f", in the first {running:,} of {blocks}. The rest may need over {_duration(left)}"
        elif (left := self._seconds_left()) >= _PATIENCE_SECONDS or now - began >= _PATIENCE_SECONDS:
            state = f"has run {done:,} of {blocks}, and needs about {_duration(left)} more"
        else:
            return
        self._progress.say(f"{demangled(self._symbol)} {state}.", self._sanitizes)

    def _seconds_left(self) -> float:
        """From the later half of the chunks, since the first also pay to set up the sanitizer."""
        (then, done_then), (now, done) = self._marks[(len(self._marks) - 1) // 2], self._marks[-1]
        return (now - then) * (self._blocks - done) / (done - done_then)


def _steady_time() -> float:
    """Without the system's, which mostly goes on new pages. A transpose's first blocks touch every one."""
    return time.monotonic() - os.times().system


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds)} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
