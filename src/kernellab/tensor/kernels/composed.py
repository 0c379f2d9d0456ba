"""Fused operations as their separate parts, which is how they run wherever there is no fused kernel."""

from functools import partial

from kernellab.runtime.arguments import Array
from kernellab.tensor.registry import register, run

Arrays = tuple[Array, ...]


def matmul_gelu(device: str, x: Array, weight: Array, bias: Array | None) -> Arrays:
    sums = run(device, "matmul", x, weight, bias)
    return run(device, "gelu", sums, "tanh"), sums


def bias_gelu_backward(device: str, dout: Array, sums: Array) -> Arrays:
    dsums = run(device, "gelu_backward", dout, sums, "tanh")
    return dsums, run(device, "sum_to", dsums, dsums.shape[1:])


def residual_layer_norm(device: str, x: Array, residual: Array, weight: Array, bias: Array, eps: float) -> Arrays:
    total = run(device, "add", x, residual)
    out, mean, rstd = run(device, "layer_norm", total, weight, bias, eps)
    return out, total, mean, rstd


def residual_layer_norm_backward(device: str, dout: Array, dtotal: Array, *saved: Array) -> Arrays:
    dx, dweight, dbias = run(device, "layer_norm_backward", dout, *saved)
    return run(device, "add", dx, dtotal), dweight, dbias


def linear_cross_entropy(device: str, x: Array, table: Array, targets: Array) -> Arrays:
    return run(device, "cross_entropy", run(device, "matmul", x, table.T), targets)


def softmax_backward(device: str, dout: Array, out: Array, axis: int = -1) -> Array:
    shape = (*out.shape[:axis], 1, *out.shape[axis:][1:])
    dots = run(device, "sum_to", run(device, "mul", dout, out), shape)
    return run(device, "mul", out, run(device, "sub", dout, dots))


def matmul_backward(device: str, dout: Array, a: Array, b: Array) -> Arrays:
    return run(device, "matmul", dout, b.swapaxes(-1, -2)), run(device, "matmul", a.swapaxes(-1, -2), dout)


for _each in (matmul_gelu, bias_gelu_backward, residual_layer_norm, residual_layer_norm_backward, linear_cross_entropy):
    register("cpu", _each.__name__)(partial(_each, "cpu"))
for _device in ("cpu", "cuda"):
    register(_device, "softmax_backward")(partial(softmax_backward, _device))
    register(_device, "softmax_along_backward")(partial(softmax_backward, _device))
    register(_device, "matmul_backward")(partial(matmul_backward, _device))
