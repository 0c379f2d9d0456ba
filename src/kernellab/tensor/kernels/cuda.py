"""The kernels of `cuda`: the fastest version of each chapter."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kernellab.ops import attention, autograd, elementwise, gpt2, layernorm
from kernellab.ops.matmul import matmul
from kernellab.ops.softmax import softmax
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.tensor.kernels import composed
from kernellab.tensor.registry import register


def _attention(q: Array, k: Array, v: Array, causal: Any, scale: float, mask: Array = None, window: Any = None) -> Any:
    return attention.attention_forward(q, k, v, causal, scale, mask=mask, window=window)


def _attention_backward(*arguments: Any) -> Any:
    *usual, mask, window, mask_gradient = arguments
    return attention.attention_backward(*usual, mask=mask, window=window, mask_gradient=mask_gradient)


_KERNELS: dict[str, Callable[..., Any]] = {
    "zeros": lambda shape, dtype: array_module().zeros(shape, dtype),
    "copy": partial(autograd.pointwise, "OfFirst<Identity>", b=None),
    "repeat": lambda x, shape: autograd.pointwise("OfFirst<Identity>", array_module().broadcast_to(x, shape)),
    "neg": lambda x: elementwise.mul(x, -1),
    "add": elementwise.add,
    "sub": elementwise.sub,
    "mul": elementwise.mul,
    "div": elementwise.div,
    "pow": lambda x, exponent: autograd.pointwise("Pow", x, b=exponent),
    "exp": partial(autograd.pointwise, "OfFirst<Exp>"),
    "log": partial(autograd.pointwise, "OfFirst<Log>"),
    "tanh": partial(autograd.pointwise, "OfFirst<Tanh>"),
    "sqrt": elementwise.sqrt,
    "sigmoid": elementwise.sigmoid,
    "relu": elementwise.relu,
    "relu_backward": lambda dout, out: autograd.pointwise("ReluBackward", dout, b=out),
    "where_positive": lambda value, x: autograd.pointwise("WherePositive", value, b=x),
    "where_not_positive": lambda value, x: autograd.pointwise("WhereNotPositive", value, b=x),
    "gelu": elementwise.gelu,
    "gelu_backward": lambda dout, x, form: autograd.pointwise(f"GeluBackward<{int(form == 'tanh')}>", dout, b=x),
    "sum_to": autograd.sum_to,
    "softmax": softmax,
    "softmax_along": softmax,
    "layer_norm": layernorm.layer_norm_forward,
    "layer_norm_backward": layernorm.layer_norm_backward,
    "rms_norm_backward": layernorm.rms_norm_backward,
    "matmul": matmul,
    "matmul_quantized": matmul,
    "attention": _attention,
    "attention_backward": _attention_backward,
    "self_attention": gpt2.self_attention,
    "self_attention_backward": gpt2.self_attention_backward,
    "embedding": gpt2.embedding,
    "embedding_backward": gpt2.embedding_backward,
    "cross_entropy": gpt2.cross_entropy,
    "sgd": autograd.update,
    "adam": autograd.update,
}
FUSED: dict[str, Callable[..., Any]] = {
    "matmul_gelu": gpt2.matmul_gelu,
    "bias_gelu_backward": gpt2.bias_gelu_backward,
    "residual_layer_norm": layernorm.residual_layer_norm,
    "residual_layer_norm_backward": gpt2.residual_layer_norm_backward,
    "linear_cross_entropy": gpt2.linear_cross_entropy,
}


def _fused_or_composed(name: str, first: Array, *others: Any) -> Any:
    """Float32 runs as separate parts, each of which may then be the learner's."""
    result = FUSED[name](first, *others) if first.itemsize == 2 and first.size else NotImplemented
    return getattr(composed, name)("cuda", first, *others) if result is NotImplemented else result


for _name, _kernel in _KERNELS.items():
    register("cuda", _name)(_kernel)
for _name in FUSED:
    register("cuda", _name)(partial(_fused_or_composed, _name))
