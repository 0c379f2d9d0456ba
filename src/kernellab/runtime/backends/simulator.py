"""The backend of a machine with no GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np

from kernellab.gpus import H100
from kernellab.runtime import simcupy
from kernellab.runtime.backends import Backend, Launcher
from kernellab.runtime.placeholders import Getter, Placeholder, Shape
from kernellab.runtime.simcupy.memory import poison_byte
from kernellab.runtime.simulated import simulate
from kernellab.runtime.source import SIMULATED_ARCH, Source
from kernellab.sim import Geometry


class Simulator(Backend):
    """It has an H100's capacities and instructions. `arch` only tells the library which kernels to choose."""

    is_gpu, name, label, arch, spec = False, "simulator", "the simulator", SIMULATED_ARCH, H100
    cp, cupyx = simcupy, simcupy.cupyx

    def __init__(self, reason: str = "", has_unused_gpu: bool = False) -> None:
        super().__init__()
        self.reason, self.has_unused_gpu = reason, has_unused_gpu

    def runner_of(self, source: Source) -> Backend:
        return self

    def target(self, source: Source) -> str:
        return source.simulator_target

    def launcher(
        self, source: Source, name: str, geometry: Geometry, shared_opt_in: int, cooperative: bool, starts_early: bool
    ) -> Launcher:
        return partial(simulate, source, name, geometry, shared_opt_in=shared_opt_in, cooperative=cooperative)

    def pointer_to(self, array: Placeholder) -> Getter:
        return array.real  # the view itself, by which findings name and count its elements

    def borrow(self, address: int, size: int, owner: object) -> np.ndarray:
        interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))

    def array_at(
        self, memory: np.ndarray, offset: int, shape: Shape, strides: Shape, dtype: np.dtype
    ) -> simcupy.ndarray:
        return simcupy.ndarray(np.ndarray(shape, dtype, memory, offset, strides))

    def write_variable(self, source: Source, kernel: str, name: str, data: np.ndarray) -> None:
        source.simulated_module(kernel).global_memory(name)[: len(data)] = data

    @contextmanager
    def poisoning(self, byte: int) -> Iterator[None]:
        token = poison_byte.set(byte)
        try:
            yield
        finally:
            poison_byte.reset(token)

    def private_pool(self) -> None:
        return None

    def sms(self, if_simulated: int = 0) -> int:
        return if_simulated or self.spec.sms
