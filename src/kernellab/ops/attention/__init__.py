"""Attention, its gradients, decoding from a KV cache, and the multi-head layer."""

import math
import numbers
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from kernellab.errors import ArgumentValueError
from kernellab.ops.attention import checks, decoding, general, hopper, short
from kernellab.ops.attention.band import Band, Causal, band_of
from kernellab.ops.attention.problem import Problem
from kernellab.ops.elementwise import mul, packable
from kernellab.ops.matmul import matmul
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.plans import planned

__all__ = [
    "attention",
    "attention_backward",
    "attention_decode",
    "attention_forward",
    "multi_head_attention",
]  # as `kl` has them

_SMALL_SCALE = 2.0**-7


@planned
def attention(
    q: Array,
    k: Array,
    v: Array,
    causal: Causal = False,
    scale: float | None = None,
    *,
    mask: Array | None = None,
    window: int | None = None,
) -> Array:
    """softmax(scale * q @ k.T) @ v for each head, with no matrix of scores in memory.

    The arrays are (batch, heads, sequence length, d), or have any other leading axes that broadcast. k and v may have
    fewer heads than q, each shared by a group of consecutive ones. The head dimension d is at most 256. A view is read
    in place if its last axis is contiguous. `scale` is 1 / sqrt(d) unless given.

    With `causal=True`, query i sees keys 0 to i, as in PyTorch. With "lower_right" the last query stands at the last
    key, as new tokens after a cache do. A `window` hides the keys that are that many places from the query, or more.
    `mask` broadcasts to the scores, and is True where a query may attend, or is added to them. The three combine, and a
    query that sees no key gets 0.
    """
    return _forward(_Call.checked("attention", q, k, v, causal, scale, mask, window), wants_lse=False)[0]


@planned
def attention_forward(
    q: Array,
    k: Array,
    v: Array,
    causal: Causal = False,
    scale: float | None = None,
    out: Array | None = None,
    *,
    mask: Array | None = None,
    window: int | None = None,
) -> tuple[Array, Array]:
    """`attention`, and each query's log-sum-exp in float32, which the backward pass needs. `out` may be a view."""
    name = "attention_forward"
    call = _Call.checked(name, q, k, v, causal, scale, mask, window)
    if out is not None:
        checks.require_like(name, "out", out, call.out_shape, q.dtype)
        checks.require_apart(name, "out", out, **call.inputs)
    return _forward(call, out)


@planned
def attention_backward(
    dout: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    causal: Causal = False,
    scale: float | None = None,
    into: Sequence[Array] | None = None,
    *,
    mask: Array | None = None,
    window: int | None = None,
    mask_gradient: bool = False,
) -> tuple[Array, ...]:
    """dq, dk and dv, from the output's gradient and what `attention_forward` took and gave.

    They are written to the three arrays of `into` if it is given, which may be views of one packed gradient. With
    `mask_gradient` a fourth result is an additive mask's, in float32. It has the shape of the scores, and so is yet to
    be summed over any axes along which the mask was broadcast.
    """
    cp, name = array_module(), "attention_backward"
    call = _Call.checked(name, q, k, v, causal, scale, mask, window)
    for label, array in (("dout", dout), ("out", out)):
        checks.require_like(name, label, array, call.out_shape, q.dtype)
    checks.require_like(name, "lse", lse, out.shape[:-1], np.dtype(np.float32))
    if mask_gradient and (mask is None or mask.dtype == np.bool_):
        raise ArgumentValueError(f"{name} was asked for mask_gradient, which only a mask of floats has.")
    if into is not None:
        if not isinstance(into, tuple | list) or len(into) != 3:
            raise ArgumentValueError(f"{name} takes a tuple of three arrays as into, for dq, dk and dv.")
        for label, gradient, array in zip(("dq", "dk", "dv"), into, (q, k, v), strict=True):
            checks.require_like(name, label, gradient, array.shape, array.dtype)
            checks.require_apart(name, label, gradient, dout=dout, out=out, lse=lse, **call.inputs)
        checks.require_distinct(name, dq=into[0], dk=into[1], dv=into[2])
    dq, dk, dv = into or (cp.empty(each.shape, each.dtype) for each in (q, k, v))
    dmask = cp.zeros(call.scores_shape, np.float32) if mask_gradient else None  # skipped tiles keep their zeros
    results = (dq, dk, dv, dmask) if mask_gradient else (dq, dk, dv)

    if not out.size or not k.size:
        for gradient in (dq, dk, dv):
            gradient.fill(0)
        return results
    problem = call.problem()
    with ExitStack() as stack:
        shared = (stack.enter_context(_writable(each, call.kv_leading)) for each in (dk, dv))
        dk_parts, dv_parts = (stack.enter_context(_for_each_head(problem, each)) for each in shared)
        gradients = stack.enter_context(_writable(dq, call.leading)), dk_parts, dv_parts
        dout, out = _readable(dout, call.leading), _readable(out, call.leading)
        if short.takes(problem, *gradients):
            short.backward(problem, *gradients, dout, dmask=dmask)
        elif hopper.takes(problem, *gradients, dout, out) and not mask_gradient:
            hopper.backward(problem, *gradients, dout, out, packable(lse))
        else:
            general.backward(problem, *gradients, dout, out, packable(lse), dmask=dmask)
    if (factor := _factor_for_q(call.scale, q.dtype)) != 1:
        dq[...] = mul(dq, factor)
    return results


@planned
def attention_decode(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    length: int | Array,
    scale: float | None = None,
    *,
    window: int | None = None,
) -> Array:
    """Attention of one new token, q of (batch, heads, 1, d), to the first `length` tokens of a KV cache.

    The cache may have fewer heads than q. With a `window`, the token sees only the last that many. The rest of the
    cache is never read. `length` may be a device array of int32, with one for each sequence, so that a CUDA graph can
    replay the call as the cache grows. One below 0 or above the cache's size gives NaN.
    """
    name, lengths = "attention_decode", None
    checks.require_one_query(name, q)
    leading = checks.leading_shape(name, q, k_cache, v_cache)
    if len(leading) != 2:
        raise ArgumentValueError(f"{name} takes caches of four axes, but they are {k_cache.shape} and {v_cache.shape}.")
    if not isinstance(length, numbers.Integral):
        checks.require_lengths(name, length, leading[0])
        lengths = _contiguous(length)
    elif 0 <= int(length) <= k_cache.shape[-2]:
        k_cache, v_cache = k_cache[..., :length, :], v_cache[..., :length, :]
    else:
        raise ArgumentValueError(f"{name} got length={length}, but the cache has room for {k_cache.shape[-2]} tokens.")
    call = _Call.checked(name, q, k_cache, v_cache, "lower_right", scale, None, window)
    return _forward(call, wants_lse=False, lengths=lengths)[0]


@planned
def multi_head_attention(
    x: Array, w_qkv: Array, b_qkv: Array | None, w_out: Array, b_out: Array | None, heads: int, causal: bool = False
) -> Array:
    """A transformer's attention layer on x of (batch, tokens, hidden size), in three kernels and with no copy.

    As in GPT-2, x @ w_qkv + b_qkv holds each token's queries, keys and values, in that order and head after head. The
    heads' outputs, side by side, are multiplied by w_out. Either bias may be None.
    """
    checks.require_layer("multi_head_attention", x, w_qkv, b_qkv, w_out, b_out, heads)
    batch, tokens, _ = x.shape
    size = len(w_out) // heads
    qkv = matmul(x, w_qkv, b_qkv).reshape(batch, tokens, 3, heads, size)
    merged = array_module().empty((batch, tokens, heads, size), x.dtype)
    attention_forward(*heads_of(qkv), causal, out=merged.swapaxes(1, 2))
    return matmul(merged.reshape(batch, tokens, len(w_out)), w_out, b_out)


def heads_of(qkv: Array) -> tuple[Array, Array, Array]:
    """q, k and v as (batch, heads, tokens, d), from (batch, tokens, 3, heads, d). They are views."""
    q, k, v = (qkv[:, :, part].swapaxes(1, 2) for part in range(3))
    return q, k, v


@dataclass(frozen=True)
class _Call:
    """The arguments of either pass, once they have been checked."""

    q: Array
    k: Array
    v: Array
    mask: Array | None
    leading: tuple[int, ...]  # the result's axes before its tokens
    band: Band
    scale: float

    @classmethod
    def checked(
        cls, name: str, q: Array, k: Array, v: Array, causal: object, scale: object, mask: Array | None, window: object
    ) -> "_Call":
        leading = checks.leading_shape(name, q, k, v)
        band = band_of(name, q.shape[-2], k.shape[-2], causal, window)
        call = cls(q, k, v, mask, leading, band, checks.scale_for(name, scale, q.shape[-1]))
        checks.require_device_mask(name, mask, call.scores_shape, q.dtype)
        return call

    @property
    def inputs(self) -> dict[str, Array]:
        return {"q": self.q, "k": self.k, "v": self.v} | ({} if self.mask is None else {"mask": self.mask})

    @property
    def kv_leading(self) -> tuple[int, ...]:
        heads = np.broadcast_shapes(self.k.shape[-3:-2], self.v.shape[-3:-2], (1,))
        return self.leading and (*self.leading[:-1], *heads)

    @property
    def out_shape(self) -> tuple[int, ...]:
        return *self.leading, self.q.shape[-2], self.v.shape[-1]

    @property
    def scores_shape(self) -> tuple[int, ...]:
        return *self.leading, self.q.shape[-2], self.k.shape[-2]

    def problem(self) -> Problem:
        q, mask = self.q, self.mask
        if (factor := _factor_for_q(self.scale, q.dtype)) != 1:
            q = mul(q, factor)
        # A masked score is -inf, which a scale of 0 would make NaN.
        rest = max(self.scale / factor if factor else 0.0, float(np.finfo(np.float32).tiny))
        if mask is not None:
            mask = _with_four_axes(array_module().broadcast_to(mask, self.scores_shape))
        k, v = (_readable(each, self.kv_leading) for each in (self.k, self.v))
        return Problem(_readable(q, self.leading), k, v, self.band.stop < k.shape[2], rest, self.band, mask)


def _forward(
    call: _Call, out: Array | None = None, wants_lse: bool = True, lengths: Array | None = None
) -> tuple[Array, Array]:
    """Chooses the kernel. `lengths` is for one query, with no mask array."""
    cp = array_module()
    out = cp.empty(call.out_shape, call.q.dtype) if out is None else out
    if not out.size or not call.k.size:
        out.fill(0)
        return out, cp.full(out.shape[:-1], -np.inf, np.float32)
    problem = call.problem()
    if not wants_lse and decoding.is_one_query(problem):
        decoding.one_query(problem, out, lengths)
        return out, None
    lse = cp.empty(out.shape[:-1], np.float32)
    with _writable(out, call.leading) as target:
        if decoding.has_few_queries(problem):
            decoding.few_queries(problem, target, lse, lengths)
        else:
            (hopper if hopper.takes(problem, target) else general).forward(problem, target, lse)
    return out, lse


def _factor_for_q(scale: float, dtype: np.dtype) -> float:
    """The part of the scale that goes into a copy of q, which it changes with no rounding.

    The kernels take a row's maximum before they scale it. So a negative scale's sign must go into q. So must a tiny
    scale's power of 2, or q @ k.T could overflow where the scaled scores do not. Products of float16 never overflow
    float32.
    """
    if scale == 0:
        return 0.0
    moves_exponent = abs(scale) < _SMALL_SCALE and dtype != np.float16
    return math.copysign(2.0 ** (math.frexp(scale)[1] - 1) if moves_exponent else 1.0, scale)


def _contiguous(array: Array) -> Array:
    """It asks `cp` only if it must, since that call cannot be planned."""
    return array if array.flags.c_contiguous else array_module().ascontiguousarray(array)


def _suits_kernels(array: Array) -> bool:
    return min(array.strides) >= 0 and (array.shape[-1] == 1 or array.strides[-1] == array.itemsize)


def _with_four_axes(array: Array) -> Array:
    """A view, unless there are more than four and the first of them cannot be merged."""
    if array.ndim <= 4:
        return array if array.ndim == 4 else array[(None,) * (4 - array.ndim)]
    return array.reshape(math.prod(array.shape[:-3]), *array.shape[-3:])


def _readable(array: Array, leading: tuple[int, ...]) -> Array:
    array = array if _suits_kernels(array) else packable(array)
    if array.shape[:-2] != leading:
        array = array_module().broadcast_to(array, (*leading, *array.shape[-2:]))
    return _with_four_axes(array)


@contextmanager
def _writable(result: Array, leading: tuple[int, ...]) -> Iterator[Array]:
    """Where a kernel can write `result`. The gradient of an input that was broadcast is summed afterwards."""
    shape = (*leading, *result.shape[-2:])
    if result.shape == shape and _suits_kernels(result) and (result.ndim <= 4 or result.flags.c_contiguous):
        yield _with_four_axes(result)
        return
    whole = array_module().empty(shape, result.dtype)
    yield _with_four_axes(whole)
    padded = (1,) * (len(shape) - result.ndim) + result.shape
    spread = tuple(axis for axis, size in enumerate(padded) if size != shape[axis])
    result[...] = whole.astype(np.float32).sum(spread).astype(result.dtype).reshape(result.shape)


@contextmanager
def _for_each_head(problem: Problem, gradient: Array) -> Iterator[Array]:
    """Where each head of q can write its own part of the gradient of k or v. A group's parts are summed afterwards."""
    if problem.group == 1:
        yield gradient
        return
    parts = array_module().empty((*problem.q.shape[:2], *gradient.shape[2:]), gradient.dtype)
    yield parts
    general.sum_groups(problem, gradient, parts)
