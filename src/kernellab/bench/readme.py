"""Writes the README's tables of speed from the recorded results."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kernellab.bench import sweep
from kernellab.course.results import Results
from kernellab.errors import UnrecordedError

_START, _END = "<!-- speed: written by `kernellab build` -->\n", "<!-- end of speed -->\n"
_HEADLINES = (
    ("GELU on 2²⁸ elements, bfloat16", "elementwise", "gelu/2^28/bf16"),
    ("Softmax on GPT-2's 50,257 columns, float32", "softmax", "softmax/8192x50257/f32"),
    ("Layernorm's backward pass on 768 channels, float32", "layernorm", "layernorm_bwd/131072x768/f32"),
    ("A matmul of side 4,096, float32", "matmul", "matmul/4096x4096x4096/f32"),
    ("The same in bfloat16", "tensor_cores", "matmul/4096x4096x4096/bf16"),
    ("Causal attention on 4,096 tokens, bfloat16", "attention", "attention/b4h16t4096d128_causal/bf16"),
    ("Its backward pass", "attention", "attention_bwd/b4h16t4096d128_causal/bf16"),
    ("A training step of GPT-2 124M on 8,192 tokens, bfloat16", "gpt2", "gpt2_step/b8t1024/bf16"),
    ("Top-p sampling from 64 rows of 128,256", "sorting", "sample/64x128256p90/f32"),
    ("A token of Llama-3.2-1B, bfloat16", "llama", "llama_decode/1b_b1_t512/bf16"),
    ("Serving it to 256 requests", "serving", "serve/1b_256_requests/bf16"),
)


def _rate(results: Results, work: str) -> str:
    if "flops" in results.record["works"][work]:
        return f"{results.tflops(work, 'kernellab'):.0f} TFLOP/s"
    if "copy" in results.times(work):
        return f"{results.speedup(work, 'kernellab', 'copy'):.0%} of a copy's bandwidth"
    ms = results.ms(work, "kernellab")
    return f"{ms / 1000:.3g} s" if ms >= 999.5 else f"{ms:.3g} ms"


def _headlines() -> Iterator[str]:
    """A work that no GPU has timed has no row."""
    yield "| Work | Speed | Against PyTorch | GPU |\n| --- | --- | --- | --- |"
    for title, topic, work in _HEADLINES:
        with suppress(UnrecordedError):
            speedup = (results := Results.of(topic)).speedup(work, "kernellab", "torch")
            yield f"| {title} | {_rate(results, work)} | {speedup:.2f}× | {results.gpu} |"


def _real_shapes() -> Iterator[str]:
    try:
        parts = sweep.recorded()
    except UnrecordedError:
        yield "The kernels were tuned on those shapes."
        yield "The [sweep](docs/results.md#the-sweep) of real models' shapes is yet to be timed."
        return
    yield f"On the [shapes of real models](docs/results.md#the-sweep), against PyTorch on an {parts[0].gpu}:\n"
    yield "| Operation | Shapes | Geometric mean | Worst | Best |\n| --- | ---: | ---: | ---: | ---: |"
    for each in (summary for results in parts for summary in sweep.summaries(results)):
        figures = each.geometric_mean, min(each.speedups.values()), max(each.speedups.values())
        yield f"| `{each.operation}` | {len(each.speedups)} | {' | '.join(f'{x:.2f}×' for x in figures)} |"


def stale(root: Path) -> dict[Path, str]:
    """The README and the text that it should have, if it has another."""
    old = (path := root / "README.md").read_text(encoding="utf-8")
    tables = "\n".join(["", *_headlines(), "", *_real_shapes(), "", ""])
    new = old[: old.index(_START)] + _START + tables + old[old.index(_END) :]
    return {} if new == old else {path: new}
