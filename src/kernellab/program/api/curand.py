"""cuRAND's generators. NVIDIA's own library can run each on the CPU, with the sequence that it has on a GPU."""

import ctypes
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kernellab.errors import UnsupportedError
from kernellab.program import packages
from kernellab.program.api.copies import require_room
from kernellab.program.api.table import Double, Float, Handle, Pointer, Size, api
from kernellab.program.context import Context
from kernellab.program.statuses import CudaError

_NOT_INITIALIZED, LAUNCH_FAILURE = 101, 201  # of curandStatus_t
_REASONS = {
    103: "The generator's type does not allow that.",
    104: "An argument is out of range.",
    105: "The count must be even for a normal distribution, and a multiple of a quasirandom generator's dimensions.",
}


@dataclass
class Generator:
    pointer: ctypes.c_void_p  # the library's
    fills_host_memory: bool
    stream: int = 0


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(packages.installed("curand") / "curand" / "lib" / "libcurand.so.10"))
    except OSError as error:
        raise UnsupportedError(
            "The simulator runs cuRAND's generators with NVIDIA's library for Linux on x86-64, which does not load "
            "here. The generators of curand_kernel.h work on every system."
        ) from error


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise CudaError(status, _REASONS.get(status, "See curandStatus_t in curand.h."))


def _look_up(context: Context, handle: int) -> Generator:
    if not isinstance(found := context.objects.get(handle), Generator):
        raise CudaError(_NOT_INITIALIZED, "Its generator was never created, or has been destroyed.")
    return found


@api("curandCreateGenerator", is_plain=True)
def create(context: Context, result: Pointer, kind: int) -> None:
    _create(context, result, kind, fills_host_memory=False)


@api("curandCreateGeneratorHost", is_plain=True)
def create_for_host(context: Context, result: Pointer, kind: int) -> None:
    _create(context, result, kind, fills_host_memory=True)


def _create(context: Context, result: int, kind: int, fills_host_memory: bool) -> None:
    _call("curandCreateGeneratorHost", ctypes.byref(pointer := ctypes.c_void_p()), kind)
    context.process.put(result, "Q", context.new_handle(Generator(pointer, fills_host_memory)))


@api("curandDestroyGenerator", is_plain=True)
def destroy(context: Context, handle: Handle) -> None:
    _call("curandDestroyGenerator", _look_up(context, handle).pointer)
    del context.objects[handle]


@api("curandSetStream", is_plain=True)
def set_stream(context: Context, handle: Handle, stream: Handle) -> None:
    _look_up(context, handle).stream = stream


@api("curandSetPseudoRandomGeneratorSeed", is_plain=True)
def set_seed(context: Context, handle: Handle, seed: Size) -> None:
    _call("curandSetPseudoRandomGeneratorSeed", _look_up(context, handle).pointer, ctypes.c_uint64(seed))


@api("curandSetGeneratorOffset", is_plain=True)
def set_offset(context: Context, handle: Handle, offset: Size) -> None:
    _call("curandSetGeneratorOffset", _look_up(context, handle).pointer, ctypes.c_uint64(offset))


@api("curandSetGeneratorOrdering", is_plain=True)
def set_ordering(context: Context, handle: Handle, ordering: int) -> None:
    _call("curandSetGeneratorOrdering", _look_up(context, handle).pointer, ordering)


@api("curandSetQuasiRandomGeneratorDimensions", is_plain=True)
def set_dimensions(context: Context, handle: Handle, dimensions: int) -> None:
    _call("curandSetQuasiRandomGeneratorDimensions", _look_up(context, handle).pointer, dimensions)


@api("curandGenerateSeeds", is_plain=True)
def generate_seeds(context: Context, handle: Handle) -> None:
    _call("curandGenerateSeeds", _look_up(context, handle).pointer)


def _generate(context: Context, name: str, handle: int, to: int, count: int, item_size: int, *parameters: Any) -> None:
    generator, size = _look_up(context, handle), count * item_size
    require_room(context, to, size, "writes")
    allocation = context.allocations.near(to)
    if generator.fills_host_memory and allocation and allocation.kind == "device":
        message = f"A generator from curandCreateGeneratorHost writes to host memory. {allocation.story}"
        raise CudaError(LAUNCH_FAILURE, message, "bad-pointer")
    if not generator.fills_host_memory and not allocation:
        message = "It was given host memory, and a generator from curandCreateGenerator writes to the device's."
        raise CudaError(LAUNCH_FAILURE, message, "bad-pointer")
    if size > context.allocations.capacity:
        raise CudaError(LAUNCH_FAILURE, f"It writes {size:,} bytes, which is more than the host has.", "out-of-bounds")

    def work() -> None:
        target = context.bytes_at(to, size, "writes")
        data = np.empty(size, np.uint8) if target is None else target
        address = ctypes.c_void_p(data.ctypes.data)
        _call(name, _look_up(context, handle).pointer, address, ctypes.c_size_t(count), *parameters)
        if target is None:
            context.process.write(to, data)

    if generator.fills_host_memory:
        work()
    else:
        context.submit(generator.stream, work)


@api("curandGenerate", is_plain=True)
def bits(context: Context, handle: Handle, to: Pointer, count: Size) -> None:
    _generate(context, "curandGenerate", handle, to, count, 4)


@api("curandGenerateLongLong", is_plain=True)
def long_bits(context: Context, handle: Handle, to: Pointer, count: Size) -> None:
    _generate(context, "curandGenerateLongLong", handle, to, count, 8)


@api("curandGenerateUniform", is_plain=True)
def uniform(context: Context, handle: Handle, to: Pointer, count: Size) -> None:
    _generate(context, "curandGenerateUniform", handle, to, count, 4)


@api("curandGenerateUniformDouble", is_plain=True)
def uniform_double(context: Context, handle: Handle, to: Pointer, count: Size) -> None:
    _generate(context, "curandGenerateUniformDouble", handle, to, count, 8)


@api("curandGenerateNormal", is_plain=True)
def normal(context: Context, handle: Handle, to: Pointer, count: Size, mean: Float, stddev: Float) -> None:
    _generate(context, "curandGenerateNormal", handle, to, count, 4, *map(ctypes.c_float, (mean, stddev)))


@api("curandGenerateNormalDouble", is_plain=True)
def normal_double(context: Context, handle: Handle, to: Pointer, count: Size, mean: Double, stddev: Double) -> None:
    _generate(context, "curandGenerateNormalDouble", handle, to, count, 8, *map(ctypes.c_double, (mean, stddev)))


@api("curandGenerateLogNormal", is_plain=True)
def log_normal(context: Context, handle: Handle, to: Pointer, count: Size, mean: Float, stddev: Float) -> None:
    _generate(context, "curandGenerateLogNormal", handle, to, count, 4, *map(ctypes.c_float, (mean, stddev)))


@api("curandGenerateLogNormalDouble", is_plain=True)
def log_normal_double(context: Context, handle: Handle, to: Pointer, count: Size, mean: Double, stddev: Double) -> None:
    _generate(context, "curandGenerateLogNormalDouble", handle, to, count, 8, *map(ctypes.c_double, (mean, stddev)))


@api("curandGeneratePoisson", is_plain=True)
def poisson(context: Context, handle: Handle, to: Pointer, count: Size, mean: Double) -> None:
    _generate(context, "curandGeneratePoisson", handle, to, count, 4, ctypes.c_double(mean))
