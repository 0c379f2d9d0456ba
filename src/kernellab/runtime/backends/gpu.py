"""The backend of a machine with an NVIDIA GPU, through CuPy."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver

from kernellab.errors import DeviceMemoryError
from kernellab.gpus import GpuSpec
from kernellab.runtime.backends import Backend, Launcher
from kernellab.runtime.backends.simulator import Simulator
from kernellab.runtime.driver import EARLY_LAUNCH_ARCH, EARLY_LAUNCH_DRIVER, launch_early
from kernellab.runtime.out_of_memory import out_of_memory
from kernellab.runtime.placeholders import Getter, Placeholder, Shape
from kernellab.runtime.source import Source
from kernellab.sim import WARP_SIZE
from kernellab.sim.geometry import MAX_SHARED_BYTES, Geometry, require_shared_fits

_STATIC_SHARED = driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
_MOST_DYNAMIC_SHARED = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class Gpu(Backend):
    is_gpu, cp, cupyx = True, cupy, cupyx

    def __init__(self) -> None:
        super().__init__()
        self.spec = _spec_of(cupy.cuda.Device())
        self.name, self.label, self.arch = self.spec.name, f"the GPU ({self.spec.name})", self.spec.arch
        self._simulator = Simulator()
        has_driver = cupy.cuda.runtime.driverGetVersion() >= EARLY_LAUNCH_DRIVER
        self.overlaps_launches = self.arch >= EARLY_LAUNCH_ARCH and has_driver
        self._modules: WeakKeyDictionary[Source, dict[str, Any]] = WeakKeyDictionary()
        _explain_running_out_of_memory()

    def runner_of(self, source: Source) -> Backend:
        return self if source.suits(self.arch) else self._simulator

    def target(self, source: Source) -> str:
        return "sm_90a" if self.arch == 90 else f"sm_{self.arch}"

    def launcher(
        self, source: Source, name: str, geometry: Geometry, shared_opt_in: int, cooperative: bool, starts_early: bool
    ) -> Launcher:
        function, grid, block, shared = (
            self._function(source, name),
            geometry.grid,
            geometry.block,
            geometry.shared_bytes,
        )
        if shared:
            static = driver.funcGetAttribute(_STATIC_SHARED, function.ptr)
            require_shared_fits(static, shared, shared_opt_in)
            # The limit only ever rises, since launchers that were made earlier rely on it.
            if static + shared > MAX_SHARED_BYTES and shared > driver.funcGetAttribute(
                _MOST_DYNAMIC_SHARED, function.ptr
            ):
                driver.funcSetAttribute(function.ptr, _MOST_DYNAMIC_SHARED, shared)

        def launch(values: Sequence[Any]) -> None:
            function(grid, block, tuple(values), shared_mem=shared, enable_cooperative_groups=cooperative)

        def launch_overlapped(values: Sequence[Any]) -> None:
            cupy.cuda.runtime.setDevice(cupy.cuda.runtime.getDevice())  # makes sure that this thread has a CUDA context
            if status := launch_early(function.ptr, geometry, cupy.cuda.get_current_stream().ptr, values):
                raise driver.CUDADriverError(status)

        return launch_overlapped if starts_early and not cooperative else launch

    def pointer_to(self, array: Placeholder) -> Getter:
        """Passes only the address, since making a CuPy view is slow beside a launch."""
        whole, offset = array.whole, array.offset
        return (lambda arrays: np.uint64(whole(arrays).data.ptr + offset)) if offset else whole

    def borrow(self, address: int, size: int, owner: object) -> Any:
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, owner, cupy.cuda.runtime.getDevice()), 0)

    def array_at(self, memory: Any, offset: int, shape: Shape, strides: Shape, dtype: np.dtype) -> Any:
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory.mem, offset), strides)

    @contextmanager
    def on_stream(self, handle: int, joins: bool) -> Iterator[None]:
        """Makes another library's stream current. With `joins`, its work here keeps in order with CuPy's stream too."""
        card = cupy.cuda.runtime.getDevice()
        cupy.cuda.runtime.setDevice(card)  # autograd has threads of its own, which may have no CUDA context yet
        ours = cupy.cuda.get_current_stream()
        if handle == ours.ptr:
            yield
            return
        theirs = _external_stream(card, handle)
        joins = joins and not theirs.is_capturing()  # a graph cannot wait for work outside it
        if joins:
            theirs.wait_event(ours.record())
        theirs.use()
        try:
            yield
        finally:
            ours.use()
            if joins:
                ours.wait_event(theirs.record())

    def write_variable(self, source: Source, kernel: str, name: str, data: np.ndarray) -> None:
        self._simulator.write_variable(source, kernel, name, data)  # for `profile` and `sanitize`
        address = self._module(source, kernel).get_global_var(source.simulated_module(kernel).symbol_of(name))
        cupy.cuda.runtime.memcpy(address, data.ctypes.data, len(data), cupy.cuda.runtime.memcpyHostToDevice)

    def poisoning(self, byte: int) -> AbstractContextManager[None]:
        usual = cupy.cuda.get_allocator()

        def allocate(size: int) -> Any:
            memory, stream = usual(size), cupy.cuda.get_current_stream()
            if not stream.is_capturing():
                memory.memset_async(byte, size, stream)
                stream.synchronize()  # or it could land on what another stream has written
            return memory

        return cupy.cuda.using_allocator(allocate)

    def private_pool(self) -> Any:
        return cupy.cuda.MemoryPool()

    def sms(self, if_simulated: int = 0) -> int:
        return self.spec.sms

    def occupancy(self, source: Source, name: str, geometry: Geometry) -> tuple[int, int]:
        """By the driver: a thread's registers, and how many blocks fit on an SM."""
        function, sizes = self._function(source, name).ptr, (geometry.block_threads, geometry.shared_bytes)
        registers = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, function)
        return registers, driver.occupancyMaxActiveBlocksPerMultiprocessor(function, *sizes)

    def _function(self, source: Source, name: str) -> Any:
        loaded = self._modules.setdefault(source, {})
        if (key := f"function {name}") not in loaded:
            loaded[key] = self._module(source, name).get_function(source.resolve(name, self.target(source))[0])
        return loaded[key]

    def _module(self, source: Source, kernel: str) -> Any:
        loaded = self._modules.setdefault(source, {})
        if (key := source.module_of(kernel)) not in loaded:
            cubin = source.compile_for(kernel, self.target(source)).cubin
            cupy.cuda.runtime.free(0)  # makes sure that this thread has a CUDA context
            (module := cupy.cuda.Module()).load(cubin)
            loaded[key] = module
        return loaded[key]


@cache
def _external_stream(_card: int, handle: int) -> Any:
    """Kept for ever, since some versions of CuPy destroy the stream along with its wrapper."""
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def _spec_of(card: Any) -> GpuSpec:
    attributes, properties = card.attributes, cupy.cuda.runtime.getDeviceProperties(card.id)
    return GpuSpec(
        name=properties["name"].decode(),
        arch=int(card.compute_capability),
        sms=attributes["MultiProcessorCount"],
        warps_per_sm=attributes["MaxThreadsPerMultiProcessor"] // WARP_SIZE,
        blocks_per_sm=properties["maxBlocksPerMultiProcessor"],
        registers_per_sm=attributes["MaxRegistersPerMultiprocessor"],
        shared_bytes_per_sm=attributes["MaxSharedMemoryPerMultiprocessor"],
        shared_bytes_per_block=attributes["MaxSharedMemoryPerBlockOptin"],
        memory_bytes=properties["totalGlobalMem"],
    )


def _explain_running_out_of_memory() -> None:
    """Has CuPy's pool raise our error, which is still CuPy's too. An allocator that the user chose is left alone."""
    pool, theirs = cupy.get_default_memory_pool(), cupy.cuda.memory.OutOfMemoryError
    both = type("DeviceMemoryError", (DeviceMemoryError, theirs), {"__init__": MemoryError.__init__})

    def allocate(size: int) -> Any:
        try:
            return pool.malloc(size)
        except theirs:
            room = pool.total_bytes() + cupy.cuda.Device().mem_info[0]
            raise out_of_memory(size, pool.used_bytes(), min(room, pool.get_limit() or room), both) from None

    if cupy.cuda.get_allocator() == pool.malloc:
        cupy.cuda.set_allocator(allocate)
