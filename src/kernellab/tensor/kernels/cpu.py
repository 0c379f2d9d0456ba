"""The kernels of `cpu`, in NumPy."""

import contextvars
import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from kernellab.ops import elementwise, layernorm
from kernellab.ops.attention import heads_of
from kernellab.ops.attention.band import Causal, band_of
from kernellab.ops.autoencoder import relu_backward_reference
from kernellab.ops.autograd import Rule, Schedule, Slot
from kernellab.ops.softmax import softmax_reference
from kernellab.tensor.arrays import FLOATS
from kernellab.tensor.dispatcher import Kernel
from kernellab.tensor.kernels.adam_step import adam_step
from kernellab.tensor.kernels.broadcasting import sum_to
from kernellab.tensor.registry import register

Arrays = tuple[np.ndarray, ...]
_FLOAT32 = np.dtype(np.float32)
_erf = np.vectorize(math.erf, otypes=[float])
_ADAM_PIECE = 2**15  # elements that are updated at a time, so that the formula's temporaries stay in cache
_GELU_IS_STRAIGHT = 100  # from here on its derivative is 0 or 1, and the formula's powers of x could only overflow


def in_float32(function: Callable[..., Any], stays_wide: Sequence[int] = ()) -> Kernel:
    """The same function but, as on a GPU, it is silent on overflow and computes 16-bit arrays in float32.

    Its results get the dtype of its first float array, but for those at the positions `stays_wide`.
    """

    @wraps(function)
    @np.errstate(all="ignore")
    def call(*arguments: Any) -> Any:
        narrow, wide, widened = None, _FLOAT32, []
        for each in arguments:
            if isinstance(each, np.ndarray) and (dtype := each.dtype) in FLOATS:
                if narrow is None:
                    narrow, wide = dtype, dtype if dtype.itemsize > 2 else wide
                if dtype is not wide:
                    each = np.asarray(each, wide)
            widened.append(each)
        result = function(*widened)
        if isinstance(result, tuple):
            return tuple(np.asarray(each, wide if i in stays_wide else narrow) for i, each in enumerate(result))
        return result if result is NotImplemented else np.asarray(result, narrow)

    return call


def kernel(name: str, stays_wide: Sequence[int] = ()) -> Callable[[Kernel], Kernel]:
    """A decorator that registers its function, under `in_float32`."""

    def keep(function: Kernel) -> Kernel:
        register("cpu", name)(in_float32(function, stays_wide))
        return function

    return keep


with np.errstate(all="ignore"):
    _SILENT = contextvars.copy_context()  # entering errstate on every call takes longer than a small addition


def _arithmetic(ufunc: np.ufunc) -> Kernel:
    """As `in_float32`, with a short path for two float32 arrays, which is most of what a graph runs."""
    general = in_float32(ufunc)

    def call(a: Any, b: Any) -> Any:
        if type(a) is type(b) is np.ndarray and a.dtype is b.dtype is _FLOAT32:
            return np.asarray(_SILENT.copy().run(ufunc, a, b))
        return general(a, b)

    return call


for _name, _ufunc in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}.items():
    register("cpu", _name)(_arithmetic(_ufunc))

_ONE_LINERS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "pow": np.power,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sigmoid": elementwise.sigmoid_reference,
    "relu": lambda x: np.maximum(x, 0),
    "relu_backward": relu_backward_reference,
    "where_positive": lambda value, x: np.where(x > 0, value, 0),
    "where_not_positive": lambda value, x: np.where(x > 0, 0, value),
    "sum_to": sum_to,
    "softmax": lambda x: softmax_reference(x) if x.size else x,
    "softmax_along": lambda x, axis: softmax_reference(x, axis) if x.size else x,
    "matmul": lambda a, b, bias=None: a @ b if bias is None else a @ b + bias,
    "embedding": lambda ids, table: table[ids],
    "layer_norm_backward": layernorm.layer_norm_backward_reference,
    "rms_norm_backward": layernorm.rms_norm_backward_reference,
}
for _name, _function in _ONE_LINERS.items():
    kernel(_name)(_function)
register("cpu", "zeros")(np.zeros)


@register("cpu", "copy")
def copy(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(x, dtype, order="C")


@kernel("gelu")
def gelu(x: np.ndarray, approximate: str) -> np.ndarray:
    return elementwise.gelu_reference(x) if approximate == "tanh" else 0.5 * x * (1 + _erf(x / math.sqrt(2)))


@kernel("gelu_backward")
def gelu_backward(dout: np.ndarray, x: np.ndarray, approximate: str) -> np.ndarray:
    if approximate == "tanh":
        return dout * elementwise.gelu_slope_reference(x.clip(-_GELU_IS_STRAIGHT, _GELU_IS_STRAIGHT))
    return dout * (0.5 * (1 + _erf(x / math.sqrt(2))) + x * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi))


@kernel("layer_norm", stays_wide=(1, 2))
def layer_norm(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float) -> Arrays:
    statistics = layernorm.statistics_reference(x.astype(np.float64), eps)  # the squares could overflow float32
    mean, rstd = (each.astype(x.dtype) for each in statistics)
    return (x - mean[..., None]) * rstd[..., None] * weight + bias, mean, rstd


@kernel("cross_entropy", stays_wide=(0,))
def cross_entropy(logits: np.ndarray, targets: np.ndarray) -> Arrays:
    """Each row's loss, and the gradient of their mean."""
    chosen, shifted = (np.arange(len(logits)), targets), logits - logits.max(-1, keepdims=True)
    of_targets, weights = shifted[chosen], np.exp(shifted, out=shifted)
    totals = weights.sum(-1)
    weights /= totals[:, None] * len(logits)
    weights[chosen] -= 1 / len(logits)
    return np.log(totals) - of_targets, weights


@kernel("embedding_backward")
def embedding_backward(dout: np.ndarray, ids: np.ndarray, rows: int) -> np.ndarray:
    dtable = np.zeros((rows, dout.shape[1]), dout.dtype)
    np.add.at(dtable, ids, dout)  # dtable[ids] += dout would count a repeated id once
    return dtable


def _for_each_head(shared: np.ndarray, q: np.ndarray) -> np.ndarray:
    """k or v with as many heads as q."""
    return shared if shared.shape[:-2] == q.shape[:-2] else shared.repeat(q.shape[-3] // shared.shape[-3], -3)


def _sum_groups(parts: np.ndarray, shared: np.ndarray) -> np.ndarray:
    if parts.shape == shared.shape:
        return parts
    return parts.reshape(*shared.shape[:-2], parts.shape[-3] // shared.shape[-3], *shared.shape[-2:]).sum(-3)


def _probabilities(q: np.ndarray, k: np.ndarray, causal: Causal, scale: float, mask: Any, window: Any) -> Arrays:
    """The softmax of the scores, and their log-sum-exp. A query that sees no key gets zeros."""
    scores = scale * q @ k.swapaxes(-1, -2)
    sizes = q.shape[-2], k.shape[-2]
    seen = band_of("attention", *sizes, causal, window).as_mask(*sizes)
    if mask is not None and mask.dtype == np.bool_:
        seen = seen & mask
    elif mask is not None:
        scores, seen = scores + mask, seen & (mask != -np.inf)
    scores, sees_any = scores if seen.all() else np.where(seen, scores, -np.inf), seen.any(-1, keepdims=True)
    maxima = np.where(sees_any, scores.max(-1, keepdims=True, initial=-np.inf), 0)
    weights = np.exp(scores - maxima)
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(sees_any, totals, 1), (maxima + np.log(totals))[..., 0]


@kernel("attention", stays_wide=(1,))
def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: Causal, scale: float, mask: Any = None, window: Any = None
) -> Arrays:
    weights, lse = _probabilities(q, _for_each_head(k, q), causal, scale, mask, window)
    return weights @ _for_each_head(v, q), lse


@kernel("attention_backward", stays_wide=(3,))
def attention_backward(dout: np.ndarray, *saved: Any) -> Arrays:
    """It takes the softmax again, since beside a large score the saved log-sum-exp has lost the sum."""
    q, k, v, _, _, causal, scale, mask, window, mask_gradient = saved
    keys, values = _for_each_head(k, q), _for_each_head(v, q)
    weights, dweights = _probabilities(q, keys, causal, scale, mask, window)[0], dout @ values.swapaxes(-1, -2)
    dscores = weights * (dweights - (weights * dweights).sum(-1, keepdims=True))
    dproducts = scale * dscores
    dk, dv = _sum_groups(dproducts.swapaxes(-1, -2) @ q, k), _sum_groups(weights.swapaxes(-1, -2) @ dout, v)
    return (dproducts @ keys, dk, dv, dscores)[: 4 if mask_gradient else 3]


@kernel("self_attention", stays_wide=(1,))
def self_attention(qkv: np.ndarray, causal: bool) -> Arrays:
    q, k, v = heads_of(qkv)
    out, lse = attention(q, k, v, causal, qkv.shape[-1] ** -0.5)
    return np.ascontiguousarray(out.swapaxes(1, 2)), lse


@kernel("self_attention_backward")
def self_attention_backward(dout: np.ndarray, qkv: np.ndarray, out: np.ndarray, lse: np.ndarray, causal: bool) -> Any:
    saved = *heads_of(qkv), out.swapaxes(1, 2), lse, causal, qkv.shape[-1] ** -0.5, None, None, False
    return np.stack([each.swapaxes(1, 2) for each in attention_backward(dout.swapaxes(1, 2), *saved)], axis=2)


@register("cpu", "sgd")
def sgd(slots: Sequence[Slot], schedule: Schedule, rule: Rule) -> None:
    for slot in slots:
        direction = slot.gradient.astype(slot.master.dtype) + slot.decay * slot.master
        for velocity in slot.moments:
            velocity[...] = direction = rule.beta1 * velocity + direction
        slot.master[...] -= schedule.rate * direction
        slot.weight[...] = slot.master


@register("cpu", "adam")
def adam(slots: Sequence[Slot], schedule: Schedule, rule: Rule, update: Callable[..., None] = adam_step) -> None:
    for slot in slots:
        weight, m, v, gradient = (each.reshape(-1) for each in (slot.master, *slot.moments, slot.gradient))
        gradient, decay = np.asarray(gradient, weight.dtype), slot.decay
        if decay and not rule.decoupled:
            gradient, decay = gradient + decay * weight, 0.0
        settings = schedule.rate, schedule.step - slot.skipped, rule.beta1, rule.beta2, rule.eps, decay
        with np.errstate(all="ignore"):
            for start in range(0, weight.size, _ADAM_PIECE):
                update(*(each[start : start + _ADAM_PIECE] for each in (weight, m, v, gradient)), *settings)
            slot.weight[...] = slot.master
