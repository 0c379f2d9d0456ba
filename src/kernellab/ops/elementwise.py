"""Operations in which each output element depends only on the inputs at the same place."""

import numbers
from collections.abc import Sequence

import numpy as np

from kernellab.errors import ArgumentValueError
from kernellab.ops.operands import (
    CUDA_TYPES,
    PACK_BYTES,
    divisor_fields,
    is_packable,
    require_floats,
    require_one_dtype,
)
from kernellab.ops.versions import Version, course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.kernel import Kernel
from kernellab.runtime.plans import planned

__all__ = ["add", "div", "gelu", "mul", "relu", "sigmoid", "sqrt", "sub"]  # as `kl` has them

UNARY_ARRAYS = 2  # one read and one written
STRIDED = "elementwise/11_strided.cu"
_MAP_THREADS, _BROADCAST_THREADS = 512, 128
_FEW_WAVES_BYTES = 2**24
VECTOR_BROADCASTS = range(2**20, 2**31)  # outputs. With fewer, the launch takes the time. More need 64-bit offsets
_GELU_SCALE, _GELU_CUBIC = (2 / np.pi) ** 0.5, 0.044715

VERSIONS = (
    Version("chunked", "A chunk a thread", "elementwise/01_chunked.cu", "gelu_chunked"),
    Version("coalesced", "Coalesced, 32 a thread", "elementwise/04_coalesced.cu", "gelu_coalesced"),
    Version("single", "One element a thread", "elementwise/02_unary.cu", "unary<Gelu>"),
    Version("packed", "Vectorized, 128 bits", "elementwise/05_packed.cu", "gelu_packed"),
    Version("single", "One element a thread", "elementwise/06_bfloat16_single.cu", "gelu_bfloat16_single", "bf16"),
    Version("packed", "Vectorized, 128 bits", "elementwise/07_bfloat16_packed.cu", "gelu_bfloat16", "bf16"),
)
FUSED_BIAS_GELU = Version("fused", "Fused bias + GELU", "elementwise/08_bias_gelu.cu", "bias_gelu")


def gelu_reference(x: np.ndarray) -> np.ndarray:
    """GELU's tanh approximation. NumPy's `x**3` would take most of its time."""
    return 0.5 * x * (1 + np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x)))


def gelu_slope_reference(x: np.ndarray) -> np.ndarray:
    """The derivative of `gelu_reference`."""
    t = np.tanh(_GELU_SCALE * (x + _GELU_CUBIC * x * x * x))
    return 0.5 * (1 + t) + 0.5 * x * (1 - t**2) * _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x**2)


def sigmoid_reference(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def relu(x: Array) -> Array:
    """max(x, 0)."""
    return _unary("relu", "Relu", x)


def sqrt(x: Array) -> Array:
    """The square root, which is NaN below zero."""
    return _unary("sqrt", "Sqrt", x)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(−x))."""
    return _unary("sigmoid", "Sigmoid", x)


def gelu(x: Array, approximate: str = "none") -> Array:
    """x·Φ(x), where Φ is the normal distribution function. `approximate="tanh"` gives GPT-2's form."""
    if approximate not in ("none", "tanh"):
        raise ArgumentValueError(f'gelu takes approximate="none" or "tanh", not {approximate!r}.')
    return _unary("gelu", "GeluTanh" if approximate == "tanh" else "GeluErf", x)


def add(a: Array | float, b: Array | float) -> Array:
    """a + b, with broadcasting."""
    return _binary("add", "Add", a, b)


def sub(a: Array | float, b: Array | float) -> Array:
    """a − b, with broadcasting."""
    return _binary("sub", "Sub", a, b)


def mul(a: Array | float, b: Array | float) -> Array:
    """a · b, with broadcasting."""
    return _binary("mul", "Mul", a, b)


def div(a: Array | float, b: Array | float) -> Array:
    """a / b, with broadcasting."""
    return _binary("div", "Div", a, b)


def packable(x: Array) -> Array:
    """`x` itself, or a copy that is contiguous and aligned."""
    return x if is_packable(x) else _unary("copy", "Identity", x)


@planned
def _unary(function: str, op: str, x: Array) -> Array:
    require_floats(function, "x", x)
    out = array_module().empty(x.shape, x.dtype)
    if is_packable(x):
        _map_packed("map_unary", op, out, x)
    else:
        map_strided(f"OfFirst<{op}>", out, x, x)
    return out


def _binary(function: str, op: str, a: Array, b: Array) -> Array:
    """Applies `op` to two operands, of which either may be a Python number.

    As in PyTorch, a number keeps float32's precision beside a 16-bit array. It is passed on as an array with no
    dimensions, so that one prepared launch serves for every value.
    """
    if isinstance(b, numbers.Real):
        require_floats(function, "a", a)
        return _map_binary(function, op, a, array_module().full((), b, np.float32), a.dtype)
    if isinstance(a, numbers.Real):
        require_floats(function, "b", b)
        return _map_binary(function, op, array_module().full((), a, np.float32), b, b.dtype)
    return _map_binary(function, op, a, b)


@planned
def _map_binary(function: str, op: str, a: Array, b: Array, dtype: np.dtype | None = None) -> Array:
    cp = array_module()
    if dtype is None:
        require_one_dtype(function, a=a, b=b)
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ArgumentValueError(f"{function} cannot broadcast the shapes {a.shape} and {b.shape} together.") from None

    out = cp.empty(shape, a.dtype if dtype is None else dtype)
    if all(each.shape == shape and each.dtype == out.dtype and is_packable(each) for each in (a, b)):
        _map_packed("map_binary", op, out, a, b)
    elif out.size in VECTOR_BROADCASTS and is_packable(a) and is_packable(b):
        _map_broadcast(op, out, a, b)
    else:
        map_strided(op, out, cp.broadcast_to(a, shape), cp.broadcast_to(b, shape))
    return out


def _map_packed(name: str, op: str, out: Array, *inputs: Array) -> None:
    if out.size:
        kernel = course_kernel("elementwise/10_map.cu", name)[op, CUDA_TYPES[out.dtype]]
        kernel(ceil_div(out.nbytes, PACK_BYTES * _MAP_THREADS), _MAP_THREADS, (out, *inputs, out.size))


def _map_broadcast(op: str, out: Array, a: Array, b: Array) -> None:
    """For operands that are packable, each in its own shape."""
    size, constants, views = PACK_BYTES // out.itemsize, list[object](), []
    for operand in (a, b):
        strides = [stride // operand.itemsize for stride in array_module().broadcast_to(operand, out.shape).strides]
        sizes, steps = zip(*merge_dimensions(out.shape, strides), strict=True)
        read = "vector" if steps[-1] else "repeated"
        if len(sizes) > 1 and sizes[-1] % size:
            read = "straddled" if read == "repeated" and sizes[-1] > size else "gathered"
        constants += CUDA_TYPES[operand.dtype], f"Read::{read}", len(sizes)
        views.append(np.array([([*divisor_fields(*sizes), *steps],)], [("fields", np.uint32, 3 * len(sizes))]))
    each = 2 if out.nbytes <= _FEW_WAVES_BYTES else 1  # a small output waits for memory once for each wave of blocks
    kernel = course_kernel("elementwise/13_broadcast.cu", "map_broadcast")[op, CUDA_TYPES[out.dtype], *constants, each]
    kernel(ceil_div(out.size, size * each * _BROADCAST_THREADS), _BROADCAST_THREADS, (out, a, b, *views, out.size))


def map_strided(op: str, out: Array, a: Array, b: Array, template: Kernel | None = None) -> None:
    """Sets out = op(a, b), where `a` and `b` are views of out's shape with any strides.

    `template` replaces the strided kernel by a copy that was compiled with other functors.
    """
    if not out.size:
        return
    dims = merge_dimensions(out.shape, *([stride // each.itemsize for stride in each.strides] for each in (a, b)))
    layout = np.zeros(1, [("fields", np.int64, (3, len(dims)))])
    layout["fields"] = np.transpose(dims)
    types = (CUDA_TYPES[each.dtype] for each in (out, a, b))
    kernel = (template or course_kernel(STRIDED, "map_strided"))[op, *types, len(dims)]
    # The kernel follows the strides itself, so it is given each view's first element.
    first_a, first_b = (each[(slice(1),) * each.ndim] for each in (a, b))
    kernel.run(out, first_a, first_b, layout, out.size)


def merge_dimensions(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """Merges neighbouring dimensions that are contiguous in every input, since each costs the kernel a division.

    Returns the size, and then each input's stride, for each dimension that is left.
    """
    merged: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if merged and merged[-1][1:] == tuple(size * step for step in steps):
            merged[-1] = (merged[-1][0] * size, *steps)
        elif size > 1:
            merged.append((size, *steps))
    return merged or [(1, *[0] * len(strides))]
