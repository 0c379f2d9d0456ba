"""What the stand-in runtime knows about one run of a program."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from kernellab import sim
from kernellab.program.allocations import Allocation, Allocations
from kernellab.program.modules import Binary, Unit
from kernellab.program.process import Call, Process
from kernellab.program.report import Report, Stack
from kernellab.program.statuses import CudaError, Status
from kernellab.runtime.profiling.resources import Resources
from kernellab.sim.ptx import Variable
from kernellab.sim.texture import Texture

Work = Callable[[], None]
DEFAULT_STREAMS = (0, 1, 2)  # the null stream, cudaStreamLegacy and cudaStreamPerThread
MAX_DYNAMIC_SHARED = 8  # of cudaFuncAttribute
Thing = TypeVar("Thing")
_MOST_UNPRINTED = 2**16  # calls of printf that wait for a synchronization


@dataclass(eq=False)
class Node:
    dependencies: list["Node"]
    handle: int = 0  # once the program has been given one


class Graph(dict[Node, Work]):
    """An executable graph has the nodes of the one that it was made from, in an order in which they can run."""

    def append(self, work: Work) -> None:
        """Captured work keeps the order in which it was submitted."""
        self[Node(list(itertools.islice(reversed(self), 1)))] = work


@dataclass(eq=False)
class Kernel:
    binary: Binary
    symbol: str
    attributes: dict[int, int] = field(default_factory=dict)  # that cudaFuncSetAttribute has set
    resources: Resources | None = None
    launches: int = 0
    lines: defaultdict[int, sim.Counters] = field(default_factory=lambda: defaultdict(sim.Counters))  # if profiled

    @property
    def shared_opt_in(self) -> int:
        return self.attributes.get(MAX_DYNAMIC_SHARED, 0)

    @property
    def is_from_a_library(self) -> bool:
        return bool(re.match(r"_ZN\d+(cub|thrust)", self.symbol))

    @property
    def program(self) -> sim.Program:
        return self.binary.module.program(self.symbol)

    @property
    def parameters(self) -> Sequence[Variable]:
        return self.program.kernel.parameters


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    geometry: sim.Geometry
    values: tuple[bytes, ...]  # of its parameters
    is_cooperative: bool
    line_in_parent: int | None = None  # if a kernel launched it


@dataclass(eq=False)
class Stream:
    flags: int = 0
    priority: int = 0
    capture: Graph | None = None  # the graph that its work goes into, in place of being done


@dataclass(eq=False)
class Event:
    is_timed: bool
    seconds: float | None = None  # by this machine's clock, once it is recorded
    capture: Graph | None = None


@dataclass(frozen=True)
class CudaArray:
    allocation: Allocation
    channel_format: tuple[int, ...]  # the fields of its cudaChannelFormatDesc
    texel_bytes: int
    sides: tuple[int, int, int]  # in texels, the width first

    @property
    def pitch(self) -> int:
        return self.sides[0] * self.texel_bytes


class Context:
    """Work is done when it is submitted, which is one of the orders that CUDA allows.

    As on a GPU, a kernel's output and its fault reach the host only when the host next waits.
    """

    def __init__(self, process: Process, report: Report, capacity: int, arch: int) -> None:
        self.process, self.report, self.arch = process, report, arch
        self.allocations, self.heap = Allocations(process, report, capacity), sim.Heap()
        self.relocatable = Unit(self.allocations, self.heap)  # the files that were compiled with -rdc
        self.parameter_buffers = sim.Heap()  # of the launches that kernels make
        self.parameter_buffers.limit = capacity
        self.call = Call(0, b"", 0, ())  # that is being served
        self.kernels: dict[int, Kernel] = {}  # by the address of the host's function
        self.symbols: dict[int, Callable[[], Allocation]] = {}  # by the address of the host's variable
        self.registered: dict[int, Allocation] = {}  # by host address
        self.textures: dict[int, Texture] = {}  # by handle
        self.objects: dict[int, object] = {handle: Stream() for handle in DEFAULT_STREAMS}
        self.configurations: defaultdict[int, list[tuple[bytes, Stack]]] = defaultdict(list)  # of <<<>>>, by thread
        self.launch_stacks: dict[int, Stack] = {}  # of the <<<>>> that each thread is in
        self.last_errors: dict[int, int] = {}  # by thread
        self.fault, self.sticky_error = Status.Success, Status.Success
        self.limits: dict[int, int] = {}
        self.unprinted: list[str] = []
        self.texts: dict[str, int] = {}
        self.has_timed = False
        self.launch: Callable[[Launch, Stack], None]
        self.resources_of: Callable[[Kernel], Resources]
        self._handles = itertools.count(0x1000, 16)

    def new_handle(self, thing: object) -> int:
        self.objects[handle := next(self._handles)] = thing
        return handle

    def look_up(self, kind: type[Thing], handle: int) -> Thing:
        if not isinstance(found := self.objects.get(handle), kind):
            message = f"Its {kind.__name__.lower().removeprefix('cuda')} was never created, or has been destroyed."
            raise CudaError(Status.InvalidResourceHandle, message)
        return found

    def stream(self, handle: int) -> Stream:
        return self.look_up(Stream, handle)

    def array(self, handle: int) -> CudaArray:
        if (array := self.look_up(CudaArray, handle)).allocation.freed_by is not None:
            raise CudaError(Status.InvalidValue, f"Its array is free. {array.allocation.story}", "use-after-free")
        return array

    def submit(self, stream: int, work: Work) -> None:
        if (capture := self.stream(stream).capture) is not None:
            capture.append(work)
        elif not self.fault:
            work()

    def print(self, text: str) -> None:
        self.unprinted.append(text)
        if len(self.unprinted) > _MOST_UNPRINTED:
            self.flush()

    def flush(self) -> None:
        if self.unprinted:
            self.process.print("".join(self.unprinted).encode(errors="surrogateescape"))
            self.unprinted.clear()

    def synchronize(self) -> None:
        self.flush()
        self.sticky_error = self.fault
        if self.sticky_error:
            raise CudaError(self.sticky_error)

    def lasting_text(self, text: str) -> int:
        """The address of a C string in the program's memory."""
        if text not in self.texts:
            self.texts[text] = self.process.new_text(text)
        return self.texts[text]

    def bytes_at(self, address: int, size: int, action: str) -> np.ndarray | None:
        """A view of one of our allocations, or None for ordinary host memory. `action` completes "It ..."."""
        if not (allocation := self.allocations.near(address)):
            if address < 2**20 or self.allocations.is_ours(address):
                what = "an address in no allocation" if address else "a null pointer"
                raise CudaError(Status.InvalidValue, f"It {action} {what}.", "bad-pointer")
            return None
        start = address - allocation.base
        if allocation.freed_by is not None:
            raise CudaError(Status.InvalidValue, f"It {action} freed memory. {allocation.story}", "use-after-free")
        if not 0 <= start <= allocation.size - size:
            where = f"{allocation.name}{f', from byte {start:,}' if start else ''}"
            message = f"It {action} {size:,} bytes of {where}, which is too long. {allocation.story}"
            raise CudaError(Status.InvalidValue, message, "out-of-bounds")
        allocation.settle(None)
        return allocation.data[start : start + size]
