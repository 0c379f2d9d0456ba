"""CUDA arrays and texture objects. An array is device memory whose rows lie end to end."""

import numpy as np

from kernellab.errors import UnsupportedError
from kernellab.program.api.copies import Side, copy
from kernellab.program.api.table import Extent, Handle, Pointer, Size, api
from kernellab.program.context import Context, CudaArray
from kernellab.program.statuses import CudaError, Status
from kernellab.sim.texture import ADDRESS_MODES, Texture

_DTYPES = {  # by cudaChannelFormatKind and bits
    (kind, bits): np.dtype(f"{letter}{bits // 8}")
    for kind, letter in enumerate("iuf")
    for bits in ((16, 32) if letter == "f" else (8, 16, 32))
}
_ARRAY, _MIPMAP, _LINEAR, _PITCHED = range(4)  # of cudaResourceType
_LAYERED, _CUBEMAP = 1, 4  # of an array's flags


def _texel(channel_format: tuple[int, ...]) -> tuple[np.dtype, int]:
    """The type and the number of its channels, from the fields of a cudaChannelFormatDesc."""
    *bits, kind = channel_format
    channels = 4 - bits.count(0)
    if (kind, bits[0]) not in _DTYPES or channels == 3 or set(bits[:channels]) != {bits[0]}:
        message = "A texel has 1, 2 or 4 channels of one type: an integer of 8, 16 or 32 bits, a half or a float."
        raise CudaError(Status.InvalidChannelDescriptor, message)
    return _DTYPES[kind, bits[0]], channels


@api("cudaMalloc3DArray")
def malloc_3d_array(context: Context, result: Pointer, description: Pointer, extent: Extent, flags: int) -> None:
    if flags & (_LAYERED | _CUBEMAP):
        raise UnsupportedError("The simulator does not support layered arrays or cubemaps.")
    dtype, channels = _texel(channel_format := context.process.get(description, "5i"))
    width, height, depth, texel_bytes = extent[0], extent[1] or 1, extent[2] or 1, dtype.itemsize * channels
    if not width:
        raise CudaError(Status.InvalidValue, "An array cannot have a width of 0.")
    allocation = context.allocations.allocate("device", width * height * depth * texel_bytes, context.call.stack)
    array = CudaArray(allocation, channel_format, texel_bytes, (width, height, depth))
    context.process.put(result, "Q", context.new_handle(array))


@api("cudaMallocArray")
def malloc_array(
    context: Context, result: Pointer, description: Pointer, width: Size, height: Size, flags: int
) -> None:
    malloc_3d_array(context, result, description, (width, height, 0), flags)


@api("cudaFreeArray")
def free_array(context: Context, array: Handle) -> None:
    if array:
        context.synchronize()
        context.allocations.free(context.array(array).allocation, context.call.stack)


@api("cudaGetChannelDesc")
def channel_description(context: Context, result: Pointer, array: Handle) -> None:
    context.process.put(result, "5i", *context.array(array).channel_format)


def _side(context: Context, handle: int, x: int, y: int, width: int = 0) -> Side:
    """`x` and `width` are in bytes."""
    array = context.array(handle)
    if x + width > array.pitch:
        message = f"It copies up to byte {x + width:,} of each row, and the array's rows have {array.pitch:,}."
        raise CudaError(Status.InvalidValue, message, "out-of-bounds")
    return Side(array.allocation.base + y * array.pitch + x, array.pitch)


@api("cudaMemcpyToArray")
def to_array(context: Context, to: Handle, x: Size, y: Size, source: Pointer, size: Size, kind: int) -> None:
    copy(context, _side(context, to, x, y), Side(source), (1, 1, size), kind)


@api("cudaMemcpyFromArray")
def from_array(context: Context, to: Pointer, source: Handle, x: Size, y: Size, size: Size, kind: int) -> None:
    copy(context, Side(to), _side(context, source, x, y), (1, 1, size), kind)


@api("cudaMemcpy2DToArray")
def to_array_2d(
    context: Context, to: Handle, x: Size, y: Size, source: Pointer, pitch: Size, width: Size, height: Size, kind: int
) -> None:
    copy(context, _side(context, to, x, y, width), Side(source, pitch), (1, height, width), kind)


@api("cudaMemcpy2DFromArray")
def from_array_2d(
    context: Context, to: Pointer, pitch: Size, source: Handle, x: Size, y: Size, width: Size, height: Size, kind: int
) -> None:
    copy(context, Side(to, pitch), _side(context, source, x, y, width), (1, height, width), kind)


@api("cudaCreateTextureObject")
def create_texture(context: Context, result: Pointer, resource: Pointer, settings: Pointer, view: Pointer) -> None:
    kind, address, *fields, width, height, pitch = context.process.get(resource, "iQ5i3Q")
    *modes, interpolates, scales, is_srgb = context.process.get(settings, "6i")
    *border, is_normalized = context.process.get(settings + 24, "4fi")
    if kind == _MIPMAP or view or is_srgb:
        raise UnsupportedError("The simulator does not support mipmaps, resource views or sRGB in a texture.")
    if kind not in (_ARRAY, _LINEAR, _PITCHED) or not all(0 <= each < len(ADDRESS_MODES) for each in modes):
        raise CudaError(Status.InvalidValue, "A resource type or an address mode is unknown. Was each struct zeroed?")
    channel_format, sides = tuple(fields), (width, height, 1)
    if kind == _ARRAY:
        array = context.array(address)
        address, channel_format, sides, pitch = array.allocation.base, array.channel_format, array.sides, array.pitch
    elif context.bytes_at(address, 0, "makes a texture of") is None:
        raise CudaError(Status.InvalidValue, "It makes a texture of host memory.", "bad-pointer")
    dtype, channels = _texel(channel_format)
    if scales and dtype.kind != "f" and dtype.itemsize == 4:
        raise CudaError(Status.InvalidNormSetting, "Only integers of 8 or 16 bits can be read as normalised floats.")
    if kind == _LINEAR:  # it has a size in bytes, and is neither filtered nor clamped
        sides = width // (dtype.itemsize * channels), 1, 1
        texture = Texture(address, dtype, channels, sides, 0, has_normalized_values=bool(scales))
    elif interpolates and not scales and dtype.kind != "f":
        raise CudaError(Status.InvalidFilterSetting, "Only a texture that is read as floats can be filtered.")
    elif not all(sides):
        raise CudaError(Status.InvalidValue, "A texture cannot have a side of 0.")
    else:
        flags = bool(interpolates), bool(is_normalized), bool(scales)
        texture = Texture(address, dtype, channels, sides, pitch, [ADDRESS_MODES[i] for i in modes], border, *flags)
    context.textures[handle := context.new_handle(texture)] = texture
    context.process.put(result, "Q", handle)


@api("cudaDestroyTextureObject")
def destroy_texture(context: Context, handle: Handle) -> None:
    if handle:
        context.look_up(Texture, handle)
        del context.objects[handle], context.textures[handle]
