"""What runs kernels: one interface, which `gpu` implements with CuPy and `simulator` with our own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np

from kernellab.gpus import GpuSpec
from kernellab.runtime.arguments import Array
from kernellab.runtime.placeholders import Getter, Placeholder, Shape
from kernellab.runtime.source import Source
from kernellab.sim import Geometry

Launcher = Callable[[Sequence[Any]], None]  # takes a kernel's arguments, as `bind` gives them


class Backend(ABC):
    """`kl.device()` is one of these."""

    is_gpu: bool
    name: str
    label: str  # its name as a message gives it, such as "the simulator"
    arch: int  # the compute capability that it compiles for
    spec: GpuSpec
    cp: ModuleType  # CuPy, or the simulator's subset of it
    cupyx: ModuleType
    overlaps_launches = False  # whether a kernel's `starts_early` has any effect
    reason = ""  # why this is not a GPU
    has_unused_gpu = False  # the machine has a GPU that cannot be used, and nobody asked for the simulator

    def __init__(self) -> None:
        self.plans: dict[Hashable, Any] = {}  # see `runtime.plans`
        self.constants: dict[Hashable, Array] = {}
        self.launched: set[tuple[str, tuple[str, ...], str]] = set()  # each kernel's source, options and name

    def __repr__(self) -> str:
        return f"Kernels run on {self.label}{f', because {self.reason}' if self.reason else ''}."

    def constant(self, value: float, dtype: np.dtype) -> Array:
        """A cached read-only scalar on the device. It is uploaded once, so a graph capture may use it."""
        if (value, dtype) not in self.constants:
            self.constants[value, dtype] = self.cp.asarray(np.array([value], dtype)).reshape(())
            self.cp.cuda.get_current_stream().synchronize()  # so that any stream may read it
        return self.constants[value, dtype]

    @abstractmethod
    def runner_of(self, source: Source) -> "Backend":
        """This backend, or the simulator for source that needs a newer GPU."""

    @abstractmethod
    def target(self, source: Source) -> str:
        """The architecture to compile the source for, such as sm_90a."""

    @abstractmethod
    def launcher(
        self, source: Source, name: str, geometry: Geometry, shared_opt_in: int, cooperative: bool, starts_early: bool
    ) -> Launcher:
        """Loads a kernel, and does all that its launches of this shape have in common.

        A `cooperative` launch starts only when all its blocks can run at once, so they may wait for each other.
        One that `starts_early` may overlap the kernel before it.
        """

    @abstractmethod
    def pointer_to(self, array: Placeholder) -> Getter:
        """A function that gives the launcher's argument for this placeholder, from a call's real arrays."""

    @abstractmethod
    def borrow(self, address: int, size: int, owner: object) -> Any:
        """Memory that another library allocated, for `array_at`. It keeps `owner` alive."""

    @abstractmethod
    def array_at(self, memory: Any, offset: int, shape: Shape, strides: Shape, dtype: np.dtype) -> Array:
        """A `cp` array over borrowed memory. `offset` and `strides` are in bytes."""

    @abstractmethod
    def write_variable(self, source: Source, kernel: str, name: str, data: np.ndarray) -> None:
        """Copies bytes to the start of a `__constant__` or `__device__` variable."""

    @abstractmethod
    def poisoning(self, byte: int) -> AbstractContextManager[None]:
        """Within it `cp.empty` fills its array with this byte, so that recycled memory cannot pass for a result."""

    @abstractmethod
    def private_pool(self) -> Any:
        """A memory pool for the arrays of a graph, or None if graphs keep their own."""

    @abstractmethod
    def sms(self, if_simulated: int = 0) -> int:
        """How many SMs to plan for.

        On the simulator, a small `if_simulated` makes small inputs take a large one's path.
        """
