"""Each kernel of the Triton lab, beside the course's CUDA and PyTorch.

`triton` is the lab's solution as it stands, and `triton/tuned` is its kernel with the tile that `autotune` chose.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import triton

from kernellab.bench.work import Implementation, Work
from kernellab.ops import attention, elementwise, gpt2, layernorm, matmul, softmax
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.triton import enable_triton
from kernellab.topics.triton import (
    add_answer,
    attention_answer,
    cross_entropy_answer,
    matmul_answer,
    rms_norm_answer,
    rms_norm_backward_answer,
    softmax_answer,
    tma_matmul,
)

_EPS = layernorm.EPS


def _filling(launch: Callable[..., object]) -> Implementation:
    """For a function whose first argument is an output, shaped like its first input."""

    def run(*inputs: Array) -> Array:
        launch(out := array_module().empty_like(inputs[0]), *inputs)
        return out

    return run


def _add(n: int) -> Work:
    ours = {"triton": _filling(partial(add_answer.add, n=n)), "kernellab": elementwise.add}
    return Work(f"add/{n}/f32", [(n,)] * 2, 3, np.add, ours, lambda torch, x, y: x + y, compiles_peer=False)


def _softmax(rows: int, cols: int) -> Work:
    theirs = _filling(lambda out, x: softmax_answer.softmax(out, x, rows, cols, cols, 1))
    return Work(
        f"softmax/{rows}x{cols}/f32",
        [(rows, cols)],
        softmax.SOFTMAX_ARRAYS,
        softmax.softmax_reference,
        {"triton": theirs, "kernellab": softmax.softmax},
        lambda torch, x: torch.softmax(x, -1),
        atol=0,
    )


def _rms_norm(rows: int, cols: int) -> Work:
    def launch(out: Array, x: Array, w: Array) -> None:
        rms_norm_answer.rms_norm(out, array_module().empty(rows, np.float32), x, w, rows, cols, _EPS)

    return Work(
        f"rms_norm/{rows}x{cols}/f16",
        [(rows, cols), (cols,)],
        2,
        layernorm.rms_norm_reference,
        {"triton": _filling(launch), "kernellab": layernorm.rms_norm},
        lambda torch, x, w: torch.nn.functional.rms_norm(x, w.shape, w, _EPS),
        atol=2e-5,
        peer_atol=0.02,  # PyTorch may round to float16 before it multiplies by w
    )


def _rms_norm_backward(rows: int, cols: int) -> Work:
    """Triton against PyTorch alone: `layernorm.rms_norm_backward`, the CUDA kernel, is not timed here."""

    def run(dy: Array, x: Array, w: Array, r: Array) -> tuple[Array, Array]:
        dx, dw = array_module().empty_like(x), array_module().zeros_like(w)
        rms_norm_backward_answer.rms_norm_backward(dx, dw, dy, x, w, r, rows, cols)
        return dx, dw

    def reference(dy: Array, x: Array, w: Array, r: Array) -> tuple[Array, Array]:
        normalised, g = x * r, dy * w
        return r * (g - normalised * (g * normalised).mean(1, keepdims=True)), (dy * normalised).sum(0)

    return Work(
        f"rms_norm_bwd/{rows}x{cols}/f32",
        [(rows, cols), (rows, cols), (cols,)],
        3,
        reference,
        {"triton": run},
        lambda torch, dy, x, w, r: torch.ops.aten._fused_rms_norm_backward(dy, x, w.shape, r, w, [True, True]),
        atol=(2e-5, 2e-7 * rows),  # as for layernorm
        prepare=lambda dy, x, w: (dy, x, w, ((x * x).mean(1, keepdims=True) + _EPS) ** -0.5),
        by_rows=False,
    )


def _torch_cross_entropy(torch: Any, logits: Any, targets: Any) -> Any:
    def mean_loss(scores: Any) -> Any:
        losses = torch.nn.functional.cross_entropy(scores, targets.long(), reduction="none")
        return losses.mean(), losses

    gradient, losses = torch.func.grad(mean_loss, has_aux=True)(logits)
    return losses, gradient


def _cross_entropy(rows: int, cols: int) -> Work:
    copies: list[Array] = []

    def run(logits: Array, targets: Array) -> tuple[Array, Array]:
        losses, dlogits = array_module().empty(rows, np.float32), array_module().empty_like(logits)
        cross_entropy_answer.cross_entropy(losses, dlogits, logits, targets, 1 / rows, rows, cols)
        return losses, dlogits

    def in_place(logits: Array, targets: Array) -> Any:
        """GPT-2's kernel writes over the logits. It gets a copy, of which only the first call's result is checked."""
        copies[:] = copies or [logits.copy()]
        return gpt2._loss_in_place(copies[0], targets, cols)

    def reference(logits: Array, targets: Array) -> tuple[Array, Array]:
        p, chosen = softmax.softmax_reference(logits), array_module().arange(cols) == targets[:, None]
        return -np.log((p * chosen).sum(1)), (p - chosen) / rows

    return Work(
        f"cross_entropy/{rows}x{cols}/f32",
        [(rows, cols)],
        2,
        reference,
        {"triton": run, "kernellab": in_place},
        _torch_cross_entropy,
        atol=(1e-5, 1e-12),
        prepare=lambda x: (x, array_module().asarray(np.random.default_rng(0).integers(0, cols, rows, np.int32))),
        by_rows=False,
    )


def _matmul(side: int) -> Work:
    tiles = ((128, 128, 4, 4), (128, 256, 8, 3))
    configs = [triton.Config({"BM": m, "BN": n, "BK": 64}, warps, stages) for m, n, warps, stages in tiles]
    tuned, sizes = triton.autotune(configs, ["m", "n", "k"])(matmul_answer.matmul_kernel), (side, side, side, side, 1)

    def grid(meta: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(side, meta["BM"]) * triton.cdiv(side, meta["BN"]),)

    launches: dict[str, Callable[..., object]] = {
        "triton": lambda out, a, b: matmul_answer.matmul(out, a, b, *sizes),
        "triton/tuned": lambda *arrays: tuned[grid](*arrays, *sizes),
        "triton/tma": partial(tma_matmul.tma_matmul, group=1),
        "triton/grouped": tma_matmul.tma_matmul,
    }
    return Work(
        f"matmul/{side}/f16",
        [(side, side)] * 2,
        0,
        np.matmul,
        {name: _filling(launch) for name, launch in launches.items()} | {"kernellab": matmul.matmul},
        lambda torch, a, b: a @ b,
        atol=6e-6 * side,  # tensor cores truncate their sums
        flops=2 * side**3,
        by_rows=False,
        compiles_peer=False,
    )


def _attention(heads: int, n: int, d: int) -> Work:
    tiles = ((64, 64, 4, 2), (128, 64, 8, 3), (128, 128, 8, 3))
    configs = [triton.Config({"BM": m, "BN": keys}, warps, stages) for m, keys, warps, stages in tiles]
    tuned, scale = triton.autotune(configs, ["n"])(attention_answer.attention_kernel), d**-0.5

    def launch_tuned(*arrays: Array) -> None:
        tuned[lambda meta: (heads, triton.cdiv(n, meta["BM"]))](*arrays, n, scale, D=d)

    def reference(q: Array, k: Array, v: Array) -> Array:
        later = array_module().asarray(np.where(np.tri(n, dtype=bool), 0, -np.inf))
        return softmax.softmax_reference(scale * q @ k.swapaxes(-1, -2) + later) @ v

    return Work(
        f"attention/{heads}x{n}x{d}/f16",
        [(1, heads, n, d)] * 3,
        0,
        reference,
        {
            "triton": _filling(partial(attention_answer.attention, heads=heads, n=n, d=d, scale=scale)),
            "triton/tuned": _filling(launch_tuned),
            "kernellab": partial(attention.attention, causal=True),
        },
        lambda torch, q, k, v: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True),
        atol=4e-3,  # the probabilities are rounded to float16
        flops=2 * heads * n * n * d,  # half of the square
        by_rows=False,
        compiles_peer=False,
    )


def works(small: bool = False) -> Iterator[Work]:
    """`small` gives sizes that the simulator can run."""
    enable_triton()
    yield _add(4096 if small else 2**26)
    yield _softmax(*((3, 128) if small else (32768, 4096)))
    yield _rms_norm(*((3, 128) if small else (32768, 4096)))
    yield _rms_norm_backward(*((32, 128) if small else (32768, 4096)))
    yield _cross_entropy(*((3, 131) if small else (4096, 50257)))
    yield _matmul(128 if small else 8192)
    yield _attention(*((1, 128, 64) if small else (32, 4096, 64)))
