"""The recorded results, `book/<topic>/results/<gpu>.json`, from which the book takes every measured number."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from kernellab.errors import FormatError, UnrecordedError
from kernellab.paths import KERNELS, PACKAGE, checkout
from kernellab.runtime import compiler

RESULTS_FORMAT = 2  # 1 had a hash of all the topic's sources, in place of `code`
BOOK_GPUS = ("h100", "h200")  # a chapter shows the first of these for which it has results


def results_path(topic: str, gpu: str = "") -> Path:
    paths = [checkout() / "book" / topic / "results" / f"{each}.json" for each in ([gpu] if gpu else BOOK_GPUS)]
    return next(filter(Path.is_file, paths), paths[0])


@cache
def code_version() -> str:
    """A hash of all that can change what a check or a notebook gives: the package, the kernels and the compiler."""
    digest = hashlib.sha256(str((compiler.chosen().NAME, compiler.chosen().version())).encode())
    for path in [*sorted(PACKAGE.rglob("*.py")), *sorted(KERNELS.glob("*/*.cu*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Results:
    record: dict[str, Any]

    @classmethod
    def of(cls, topic: str, gpu: str = "") -> "Results":
        path = results_path(topic, gpu)
        if not path.exists():
            raise UnrecordedError(f"There is no {path}. Record it with `kernellab bench {topic}`.")
        try:
            record = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise FormatError(f"Cannot read {path} ({error}). Record it with `kernellab bench {topic}`.") from None
        if not isinstance(record, dict) or record.get("format") not in range(1, RESULTS_FORMAT + 1):
            raise FormatError(f"{path} is not a results file of format 1 to {RESULTS_FORMAT}.")
        return cls(record)

    @property
    def gpu(self) -> str:
        """Its short name, such as H200."""
        return next(word for word in self.record["gpu"].split() if word != "NVIDIA")

    @property
    def works(self) -> list[str]:
        return list(self.record["works"])

    def times(self, work: str) -> dict[str, float]:
        """Milliseconds, by implementation."""
        if work not in self.record["works"]:
            raise UnrecordedError(f"No results for {work!r}. There are: {', '.join(self.works)}.")
        return {row["impl"]: row["ms"] for row in self.record["rows"] if row["work"] == work}

    def ms(self, work: str, impl: str) -> float:
        """An `impl` of "torch" is the fastest of PyTorch's variants, and "torch/eager" includes its graph."""
        times = self.times(work)
        if impl.startswith("torch"):
            times[impl] = min((ms for name, ms in times.items() if name.startswith(impl)), default=0)
        if not times.get(impl):
            raise FormatError(f"No result for {impl!r} on {work}. There are: {', '.join(self.times(work))}.")
        return times[impl]

    def mib(self, work: str, impl: str) -> float:
        """Its peak memory, in MiB."""
        for row in self.record["rows"]:
            if (row["work"], row["impl"]) == (work, impl) and "peak_bytes" in row:
                return row["peak_bytes"] / 2**20
        raise FormatError(f"The memory of {impl!r} on {work} was not measured.")

    def gbps(self, work: str, impl: str) -> float:
        """Effective bandwidth: the bytes that the operation must move, over the time. A wasteful kernel moves more."""
        milliseconds = self.ms(work, impl)
        return self.record["works"][work]["bytes"] / milliseconds / 1e6

    def tflops(self, work: str, impl: str) -> float:
        milliseconds = self.ms(work, impl)
        return self.record["works"][work]["flops"] / milliseconds / 1e9

    def speedup(self, work: str, impl: str, over: str) -> float:
        return self.ms(work, over) / self.ms(work, impl)
