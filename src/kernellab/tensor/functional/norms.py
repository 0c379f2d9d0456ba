"""Operations that rescale each row."""

from typing import Any

import numpy as np

from kernellab.errors import ArgumentTypeError
from kernellab.ops.layernorm import EPS
from kernellab.tensor.function import Context, Function
from kernellab.tensor.functional.checks import axis_of, require_axes, require_floats, require_shape, require_tensor
from kernellab.tensor.functional.precision import at_least_float32, widened
from kernellab.tensor.tensor import Tensor, dispatch


class Softmax(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor) -> Tensor:
        out = dispatch("softmax", x)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Context, dout: Tensor) -> Tensor:
        return dispatch("softmax_backward", *map(widened, (dout, *ctx.saved_tensors)))


class SoftmaxAlong(Function):
    """Along an axis other than the last, which is beyond the lab's kernels."""

    @staticmethod
    def forward(ctx: Context, x: Tensor, axis: int) -> Tensor:
        out, ctx.axis = dispatch("softmax_along", x, axis), axis
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Context, dout: Tensor) -> Tensor:
        return dispatch("softmax_along_backward", *map(widened, (dout, *ctx.saved_tensors)), ctx.axis)


class LayerNorm(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        out, mean, rstd = dispatch("layer_norm", x, weight, bias, eps)
        ctx.save_for_backward(x, weight, mean, rstd)
        return out

    @staticmethod
    def backward(ctx: Context, dout: Tensor) -> tuple[Tensor, ...]:
        return dispatch("layer_norm_backward", dout, *ctx.saved_tensors)


class ResidualLayerNorm(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
        out, total, mean, rstd = dispatch("residual_layer_norm", x, residual, weight, bias, eps)
        ctx.save_for_backward(total, weight, mean, rstd)
        ctx.set_materialize_grads(False)
        return out, total

    @staticmethod
    def backward(ctx: Context, dout: Tensor | None, dtotal: Tensor | None) -> tuple[Tensor | None, ...]:
        if dout is None:
            return dtotal, dtotal, None, None
        if dtotal is None:
            dx, dweight, dbias = dispatch("layer_norm_backward", dout, *ctx.saved_tensors)
        else:
            arguments = map(widened, (dout, dtotal, *ctx.saved_tensors))
            dx, dweight, dbias = dispatch("residual_layer_norm_backward", *arguments)
        return dx, dx, dweight, dbias


class ResidualRmsNorm(Function):
    @staticmethod
    def forward(ctx: Context, x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> Any:
        out, total, rstd = dispatch("residual_rms_norm", x, residual, weight, eps)
        ctx.save_for_backward(total, weight, rstd)
        ctx.set_materialize_grads(False)
        return out, total

    @staticmethod
    def backward(ctx: Context, dout: Tensor | None, dtotal: Tensor | None) -> tuple[Tensor | None, ...]:
        if dout is None:
            return dtotal, dtotal, None
        dx, dweight = dispatch("rms_norm_backward", *map(widened, (dout, *ctx.saved_tensors)))
        dx = dx if dtotal is None else dx + widened(dtotal)
        return dx, dx, dweight


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    require_floats("softmax", x=x)
    if not x.ndim:
        return softmax(x[None], dim)[0]
    axis = axis_of("softmax", dim, x.ndim)
    return Softmax.apply(x) if axis == x.ndim - 1 else SoftmaxAlong.apply(x, axis)


def layer_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = EPS) -> Tensor:
    """Normalises over the last dimension."""
    return LayerNorm.apply(x, *_parameters("layer_norm", x, weight, bias), eps)


def residual_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = EPS
) -> tuple[Tensor, Tensor]:
    """layer_norm(x + residual) and that sum, in one kernel."""
    require_floats("residual_layer_norm", x=x, residual=residual)
    require_shape("residual_layer_norm", "residual", residual, x.shape)
    return ResidualLayerNorm.apply(x, residual, *_parameters("residual_layer_norm", x, weight, bias), eps)


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = EPS) -> Tensor:
    """Normalises over the last dimension. It is made of other operations, so it needs no backward pass of its own."""
    weight, _ = _parameters("rms_norm", x, weight, None)
    wide = at_least_float32(x)
    # Dividing a row by about its size keeps the squares from overflowing. It cancels out, so it needs no gradient.
    size = 1 + (wide.detach().relu() + (-wide.detach()).relu()).mean(-1, keepdim=True)
    row = wide / size
    return (row / ((row * row).mean(-1, keepdim=True) + eps / size / size).sqrt() * weight).to(x.dtype)


def residual_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float = EPS) -> tuple[Tensor, Tensor]:
    """rms_norm(x + residual) and that sum, in one kernel."""
    require_tensor("residual_rms_norm", "weight", weight)
    require_floats("residual_rms_norm", x=x, residual=residual, weight=weight)
    require_axes("residual_rms_norm", "x", x, 1)
    require_shape("residual_rms_norm", "residual", residual, x.shape)
    require_shape("residual_rms_norm", "weight", weight, x.shape[-1:])
    return ResidualRmsNorm.apply(x, residual, weight, eps)


def _parameters(operation: str, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    if isinstance(weight, tuple | list | int):
        raise ArgumentTypeError(
            f"{operation} is over the last dimension, and takes no shape. After x comes the weight, as a Tensor."
        )
    require_floats(operation, x=x, weight=weight, bias=bias)
    require_axes(operation, "x", x, 1)
    require_shape(operation, "weight", weight, x.shape[-1:])
    require_shape(operation, "bias", bias, x.shape[-1:])
    return (
        Tensor(np.ones(x.shape[-1], x.dtype), x.device) if weight is None else weight,
        Tensor(np.zeros(x.shape[-1], x.dtype), x.device) if bias is None else bias,
    )
