"""Copying and filling memory, in one to three dimensions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kernellab.program.allocations import Allocation
from kernellab.program.api.table import Extent, Handle, PitchedPointer, Pointer, Size, api
from kernellab.program.context import Context
from kernellab.program.statuses import CudaError, Status

KINDS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")  # of cudaMemcpyKind
Shape = tuple[int, int, int]  # slices, rows, and the bytes of a row


@dataclass(frozen=True)
class Side:
    """The source or the destination of a copy."""

    address: int
    pitch: int = 0  # bytes from one row to the next
    slice_pitch: int = 0

    def span(self, shape: Shape) -> int:
        return (shape[0] - 1) * self.slice_pitch + (shape[1] - 1) * self.pitch + shape[2]

    def rows_of(self, data: np.ndarray, shape: Shape) -> np.ndarray:
        return as_strided(data, shape, (self.slice_pitch, self.pitch, 1))


def copy(context: Context, to: Side, source: Side, shape: Shape, kind: int, stream: int | None = None) -> None:
    """With no stream, the host waits for it."""
    if not 0 <= kind < len(KINDS):
        raise CudaError(Status.InvalidMemcpyDirection, f"Its kind, {kind}, is none of cudaMemcpyKind's.")
    if not all(shape):
        return
    if shape[1] > 1 and (pitch := min(to.pitch, source.pitch)) < shape[2]:
        raise CudaError(Status.InvalidPitchValue, f"Its rows have {shape[2]:,} bytes, and a pitch is only {pitch:,}.")
    if stream is None:
        context.synchronize()
    for side, action in ((source, "copies from"), (to, "copies to")):
        require_room(context, side.address, side.span(shape), action)
    _check_direction(context, to.address, source.address, KINDS[kind])
    context.submit(stream or 0, partial(_move, context, to, source, shape))


def require_room(context: Context, address: int, size: int, action: str) -> None:
    if context.bytes_at(address, size, action) is None and 0 < (room := context.process.block_size(address)) < size:
        message = f"It {action} {size:,} bytes of host memory, which is too long: malloc or new gave only {room:,}."
        raise CudaError(Status.InvalidValue, message, "out-of-bounds")


def _check_direction(context: Context, to: int, source: int, kind: str) -> None:
    """Pinned and managed memory may stand on either side."""
    ends = [context.allocations.near(address) for address in (source, to)]
    places = ["Host" if each is None else "Device" if each.kind == "device" else "" for each in ends]
    said = kind.split("To")
    if kind == "Default" or all(place in ("", claim) for place, claim in zip(places, said, strict=True)):
        return
    for address, place, claim, call in zip((source, to), places, said, ("From", "To"), strict=True):
        if address in context.symbols and (place, claim) == ("Host", "Device"):
            message = f"It names a __device__ variable, whose address the host lacks. Use cudaMemcpy{call}Symbol."
            raise CudaError(Status.InvalidValue, message, "bad-pointer")
    real = [place or claim for place, claim in zip(places, said, strict=True)]
    message = (
        f"The copy goes the wrong way: its kind is cudaMemcpy{kind}, but its source is {real[0].lower()} memory and "
        f"its destination is {real[1].lower()} memory. The destination comes first. "
        + " ".join(dict.fromkeys(each.story for each in ends if each))
    )
    if places != ["Device", "Device"]:
        raise CudaError(Status.InvalidValue, message, "wrong-direction")
    if context.report.is_new("wrong-direction", context.call.stack):  # a GPU makes this copy all the same
        context.report.finding(
            "wrong-direction",
            message,
            [context.report.line_of(context.call.stack)],
        )


def _move(context: Context, to: Side, source: Side, shape: Shape) -> None:
    data = context.bytes_at(source.address, source.span(shape), "copies from")
    rows = source.rows_of(context.process.read(source.address, source.span(shape)) if data is None else data, shape)
    if (target := context.bytes_at(to.address, to.span(shape), "copies to")) is not None:
        to.rows_of(target, shape)[...] = rows
    elif to.span(shape) == rows.size:
        context.process.write(to.address, rows.ravel())
    else:  # the bytes between the rows stay as they are
        to.rows_of(target := context.process.read(to.address, to.span(shape)), shape)[...] = rows
        context.process.write(to.address, target)


@api("cudaMemcpy")
def memcpy(context: Context, to: Pointer, source: Pointer, size: Size, kind: int) -> None:
    copy(context, Side(to), Side(source), (1, 1, size), kind)


@api("cudaMemcpyAsync")
def memcpy_async(context: Context, to: Pointer, source: Pointer, size: Size, kind: int, stream: Handle) -> None:
    copy(context, Side(to), Side(source), (1, 1, size), kind, stream)


@api("cudaMemcpy2D")
def memcpy_2d(
    context: Context, to: Pointer, to_pitch: Size, source: Pointer, pitch: Size, width: Size, height: Size, kind: int
) -> None:
    copy(context, Side(to, to_pitch), Side(source, pitch), (1, height, width), kind)


@api("cudaMemcpy2DAsync")
def memcpy_2d_async(
    context: Context,
    to: Pointer,
    to_pitch: Size,
    source: Pointer,
    pitch: Size,
    width: Size,
    height: Size,
    kind: int,
    stream: Handle,
) -> None:
    copy(context, Side(to, to_pitch), Side(source, pitch), (1, height, width), kind, stream)


def _copy_3d(context: Context, parameters: int, stream: int | None) -> None:
    *fields, width, height, depth, kind = context.process.get(parameters, "19Qi")
    arrays = [context.array(handle) for handle in (fields[0], fields[8]) if handle]
    width *= arrays[0].texel_bytes if arrays else 1
    source, to = (_side_3d(context, *each) for each in (fields[:8], fields[8:]))
    copy(context, to, source, (depth, height, width), kind, stream)


def _side_3d(context: Context, handle: int, x: int, y: int, z: int, *pitched_pointer: int) -> Side:
    """In a CUDA array, `x` counts texels, and elsewhere bytes."""
    address, pitch, _, rows = pitched_pointer
    if handle:
        array = context.array(handle)
        address, pitch, rows, x = array.allocation.base, array.pitch, array.sides[1], x * array.texel_bytes
    return Side(address + x + (y + z * rows) * pitch, pitch, rows * pitch)


@api("cudaMemcpy3D")
def memcpy_3d(context: Context, parameters: Pointer) -> None:
    _copy_3d(context, parameters, None)


@api("cudaMemcpy3DAsync")
def memcpy_3d_async(context: Context, parameters: Pointer, stream: Handle) -> None:
    _copy_3d(context, parameters, stream)


def _symbol(context: Context, address: int) -> Allocation:
    if address not in context.symbols:
        message = "Its symbol is no __device__ or __constant__ variable. Pass the variable itself, with no & or quotes."
        raise CudaError(Status.InvalidSymbol, message, "bad-pointer")
    return context.symbols[address]()


@api("cudaMemcpyToSymbol")
def to_symbol(context: Context, symbol: Pointer, source: Pointer, size: Size, offset: Size, kind: int) -> None:
    memcpy(context, _symbol(context, symbol).base + offset, source, size, kind)


@api("cudaMemcpyToSymbolAsync")
def to_symbol_async(
    context: Context, symbol: Pointer, source: Pointer, size: Size, offset: Size, kind: int, stream: Handle
) -> None:
    memcpy_async(context, _symbol(context, symbol).base + offset, source, size, kind, stream)


@api("cudaMemcpyFromSymbol")
def from_symbol(context: Context, to: Pointer, symbol: Pointer, size: Size, offset: Size, kind: int) -> None:
    memcpy(context, to, _symbol(context, symbol).base + offset, size, kind)


@api("cudaMemcpyFromSymbolAsync")
def from_symbol_async(
    context: Context, to: Pointer, symbol: Pointer, size: Size, offset: Size, kind: int, stream: Handle
) -> None:
    memcpy_async(context, to, _symbol(context, symbol).base + offset, size, kind, stream)


@api("cudaGetSymbolAddress")
def symbol_address(context: Context, result: Pointer, symbol: Pointer) -> None:
    context.process.put(result, "Q", _symbol(context, symbol).base)


@api("cudaGetSymbolSize")
def symbol_size(context: Context, result: Pointer, symbol: Pointer) -> None:
    context.process.put(result, "Q", _symbol(context, symbol).size)


def fill(context: Context, to: Side, shape: Shape, pattern: bytes, stream: int) -> None:
    """Benchmarks fill one large buffer before every launch, to flush the cache. Only the first does anything here."""
    value, token = np.frombuffer(pattern, f"u{len(pattern)}")[0], (to, shape, pattern)

    def is_filled() -> bool:
        allocation = context.allocations.near(to.address)
        return allocation is not None and allocation.settled_by == token

    def target() -> np.ndarray:
        if (data := context.bytes_at(to.address, to.span(shape), "sets")) is None:
            raise CudaError(Status.InvalidValue, "It sets host memory. Use memset for that.", "bad-pointer")
        return to.rows_of(data, shape).view(value.dtype)

    def work() -> None:
        if not is_filled():
            target().fill(value)
            if allocation := context.allocations.near(to.address):
                allocation.settle(token)

    if all(shape):
        if not is_filled():
            target()
        context.submit(stream, work)


def _fill(context: Context, to: Side, shape: Shape, value: int, stream: int) -> None:
    fill(context, to, shape, bytes([value % 256]), stream)


@api("cudaMemset")
def memset(context: Context, to: Pointer, value: int, size: Size) -> None:
    _fill(context, Side(to), (1, 1, size), value, 0)


@api("cudaMemsetAsync")
def memset_async(context: Context, to: Pointer, value: int, size: Size, stream: Handle) -> None:
    _fill(context, Side(to), (1, 1, size), value, stream)


@api("cudaMemset2D")
def memset_2d(context: Context, to: Pointer, pitch: Size, value: int, width: Size, height: Size) -> None:
    _fill(context, Side(to, pitch), (1, height, width), value, 0)


@api("cudaMemset2DAsync")
def memset_2d_async(
    context: Context, to: Pointer, pitch: Size, value: int, width: Size, height: Size, stream: Handle
) -> None:
    _fill(context, Side(to, pitch), (1, height, width), value, stream)


@api("cudaMemset3DAsync")
def memset_3d_async(context: Context, to: PitchedPointer, value: int, extent: Extent, stream: Handle) -> None:
    address, pitch, _, rows = to
    _fill(context, Side(address, pitch, rows * pitch), extent[::-1], value, stream)


@api("cudaMemset3D")
def memset_3d(context: Context, to: PitchedPointer, value: int, extent: Extent) -> None:
    memset_3d_async(context, to, value, extent, 0)
