"""Records, on a GPU with PyTorch, how the 124M model agrees with PyTorch's, where its step's time goes, and a run.

python book/gpt2/record.py agreement
python book/gpt2/record.py profile
python book/gpt2/record.py training TEXT TOKENIZER    # a text file, and GPT-2's tokenizer as an llm.c file
"""

import math
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.answers import using_answers
from kernellab.bench.runner import header, save
from kernellab.course.results import Results
from kernellab.data.batches import Batches
from kernellab.data.text import read_text
from kernellab.data.tokenizer import Tokenizer
from kernellab.models.gpt2 import GPT2, Config, Trainer
from kernellab.ops.operands import DTYPES
from kernellab.runtime.device import array_module
from kernellab.runtime.timing import require_gpu
from kernellab.tensor.recording import no_grad
from kernellab.topics.gpt2 import bench as step

RESULTS = Path(__file__).parent / "results"
PROFILED_STEPS = 10
STEPS, WARM_UP_STEPS, TESTED_EVERY, PEAK_RATE, PROMPT = 500, 50, 25, 6e-4, "ROMEO:\n"
HEAD = "The LM head's GEMMs"
PARTS = {  # every kernel of the step must be one of these, so none can be a library's
    "The blocks' GEMMs": "matmul_hopper|matmul_one_tile|sum_slices",
    "Attention": "flash3.*",
    "AdamW": "update_all",
    "GELU, both ways": "map_unary|bias_gelu_backward",
    "Layernorm and residuals": "norm_registers|residual_norm_backward|backward_registers|add_partials",
    "Cross-entropy": "loss_cluster|sum_packed|map_strided",
    "The biases' gradients": "strip_sums|middle_axis_sums",
    "Embeddings and copies": "gather_rows|sum_rows_by_id|map_binary|[Mm]em(cpy|set).*",
}


def write(name: str, **content: Any) -> None:
    save(Results(header() | content), RESULTS / f"{name}.json")


def agreement() -> None:
    """Each gradient's error is the norm of its difference from PyTorch's in float32, over the norm of that."""
    from kernellab.bench.peers import as_tensor

    weights, *ids = step.problem()

    def theirs(precision: str) -> tuple[float, dict[str, Any]]:
        trainer, tensors = step.torch_trainer(precision)
        return float(trainer.backward(*tensors)), trainer.gradients()

    def ours(precision: str) -> tuple[float, dict[str, Any]]:
        model = GPT2(Config(), weights, "cuda", DTYPES[precision])
        (loss := model.loss(*ids)).backward()
        return loss.item(), {
            name: as_tensor(each.grad.array) for name, each in model.weights.items() if each.grad is not None
        }

    exact_loss, exact = theirs("f32")
    outcomes = {"f32": ours("f32"), "bf16": ours("bf16"), "torch_bf16": theirs("bf16")}
    with step.lab_code():
        outcomes["lab_f32"] = ours("f32")
    content: dict[str, Any] = {
        "batch": step.BATCH,
        "tokens": step.TOKENS,
        "gradients": len(exact),
        "torch_f32_loss": exact_loss,
    }
    for name, (loss, gradients) in outcomes.items():
        errors = {key: float((gradients[key].float() - each).norm() / each.norm()) for key, each in exact.items()}
        content |= {
            f"{name}_loss": loss,
            f"{name}_loss_error": abs(loss - exact_loss),
            f"{name}_median_error": float(np.median(list(errors.values()))),
            f"{name}_largest_error": float(np.max(list(errors.values()))),
            f"{name}_worst": max(errors, key=errors.__getitem__),
        }
    write("agreement", **content)


def kernel_times(trainer: Trainer) -> list[tuple[str, float]]:
    """The name and the mean microseconds of each kernel and copy of a step, in order, as CUDA's profiler sees them."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for _ in range(PROFILED_STEPS):
            trainer.step(*step.problem()[1:])
        trainer.losses()
    events = [each for each in profiler.events() if each.device_type.name == "CUDA" and "DtoH" not in each.name]
    events.sort(key=lambda each: each.time_range.start)
    times = np.reshape([each.time_range.elapsed_us() for each in events], (PROFILED_STEPS, -1)).mean(0)
    return [(each.name.removeprefix("void "), float(us)) for each, us in zip(events, times, strict=False)]


def profile() -> None:
    pool, trainer = array_module().get_default_memory_pool(), step.make_trainer("bf16")
    for _ in range(5):
        trainer.step(*step.problem()[1:])
    trainer.losses()
    assert trainer.arena and trainer.arena.pool
    state, reserved = pool.used_bytes(), trainer.arena.pool.total_bytes()

    kernels, parts = kernel_times(trainer), defaultdict[str, list[float]](list)
    head = sorted(us for name, us in kernels if name.startswith("matmul"))[-3:]
    for name, us in kernels:
        (part,) = (part for part, pattern in PARTS.items() if re.fullmatch(pattern, re.split("[<(]", name)[0]))
        parts[HEAD if us in head else part].append(us)
    ordered = sorted(parts.items(), key=lambda item: -sum(item[1]))
    total = sum(us for _, us in kernels) / 1000
    in_products = (sum(parts[HEAD]) + sum(parts["The blocks' GEMMs"])) / 1000
    write(
        "profile",
        launches=len(kernels),
        total_ms=round(total, 3),
        share_of_products=round(in_products / total, 4),
        share_of_attention=round(sum(parts["Attention"]) / 1000 / total, 4),
        state_gib=round(state / 2**30, 3),
        reserved_gib=round((state + reserved) / 2**30, 3),
        parts=[{"part": part, "launches": len(times), "ms": round(sum(times) / 1000, 3)} for part, times in ordered],
    )


def training(text: str, tokenizer_file: str) -> None:
    """From random weights, keeping the last twentieth of the text to test on. The model is too large for so short a
    text, so the run ends before it learns the rest by heart."""
    tokenizer = Tokenizer.read(tokenizer_file)
    tokens = tokenizer.encode(read_text(text))
    cut = len(tokens) * 19 // 20
    batches, held_out = (Batches(part, step.BATCH, step.TOKENS) for part in (tokens[:cut], tokens[cut:]))
    trainer, tested = step.make_trainer("bf16"), {}
    for number in range(1, STEPS + 1):
        fade = 0.55 + 0.45 * math.cos(math.pi * number / STEPS)
        trainer.optimizer.lr = PEAK_RATE * min(number / WARM_UP_STEPS, fade)
        trainer.step(*batches.random(number))
        if number % TESTED_EVERY == 0:
            with no_grad():
                tested[number] = round(float(np.mean([trainer.working.loss(*each).item() for each in held_out])), 4)
        if number == TESTED_EVERY:  # everything has been compiled by now
            began = time.perf_counter()
    seconds = time.perf_counter() - began
    sample = trainer.model.generate(tokenizer.encode(PROMPT), 120, temperature=0.8, top_k=40, seed=0)
    write(
        "training",
        began_from="random weights",
        text=Path(text).name,
        tokens=len(tokens),
        steps=STEPS,
        peak_rate=PEAK_RATE,
        timed_steps=STEPS - TESTED_EVERY,
        seconds=round(seconds, 2),
        training={"losses": [round(each, 3) for each in trainer.losses().tolist()]},
        held_out={"steps": list(tested), "losses": list(tested.values())},
        prompt=PROMPT,
        sample=tokenizer.decode(sample),
    )


if __name__ == "__main__":
    recordings: dict[tuple[str, int], Any] = {
        ("agreement", 0): agreement,
        ("profile", 0): profile,
        ("training", 2): training,
    }
    if (chosen := recordings.get(("".join(sys.argv[1:2]), len(sys.argv) - 2))) is None:
        sys.exit(__doc__)
    require_gpu()
    with using_answers({}):
        chosen(*sys.argv[2:])
