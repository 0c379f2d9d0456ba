"""The figures of "Llama"."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from kernellab.course.pictures.charts import versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, ORANGE
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS

_TITLES = {
    "kernellab/unfused": "Separate kernels",
    "kernellab/fused": "Fused",
    "kernellab": "Kernel Lab",
    "torch/eager": "transformers",
    "torch/compile": "transformers, compiled",
}


def blocks() -> Figure:
    page = Diagram(30, 8.6)
    gpt2 = ["Layer-\nnorm", "QKV", "", "Attention", "Output", "Layer-\nnorm", "Up", "GELU", "Down"]
    llama = ["RMS-\nNorm", "QKV,\nfewer KV", "RoPE", "Grouped\nattention", "Output"]
    llama += ["RMS-\nNorm", "Gate\nand up", "SwiGLU", "Down"]
    for y, title, steps in ((0.5, "GPT-2", gpt2), (4.2, "Llama", llama)):
        page.heading(0, y, title)
        for first, last in ((0, 15.5), (17.4, 29)):
            page.arrow((first, y + 1.7), (last, y + 1.7), GREY, "-", zorder=0)
        for i, (step, before) in enumerate(zip(steps, gpt2, strict=True)):
            if step:
                fill = tint(GREY, 0.2) if step == before else tint(ORANGE, 0.45)
                page.box(3.25 * i + 0.9 * (i > 4), y + 0.7, 3.05, 2, step, fill)
    for x, half in ((8, "the attention half"), (23.6, "the MLP half")):
        page.text(x, 7.8, half, ha="center", fontsize=9, color=GREY)
    return page.figure


def rope_pairs() -> Figure:
    page = Diagram(30, 11.5)
    for i, colour in enumerate((BLUE, ORANGE, GREEN, GREY)):
        frequency, centre = 30 ** (-i / 4), np.array([4.5 + 7 * i, 7.4])
        for element in (i, i + 4):
            page.box(5.4 + 2.4 * element, 0.2, 2.4, 1.3, str(element), tint(colour, 0.45))
            page.arrow((6.6 + 2.4 * element, 1.5), (centre[0], 4.7), tint(colour, 0.6), "-")
        page.axes.add_artist(Circle(tuple(centre), 2.6, fill=False, edgecolor=tint(GREY, 0.5)))
        for position in range(4):
            tip = centre + 2.5 * np.array([np.cos(position * frequency), -np.sin(position * frequency)])
            page.arrow(tuple(centre), tuple(tip), tint(colour, 0.4 + 0.2 * position), linewidth=1.5)
        page.text(centre[0], 10.8, f"({i}, {i + 4}):  θ = {frequency:.2f}", ha="center", fontsize=9)
    return page.figure


def groups() -> Figure:
    page, colours, heads = Diagram(30, 7.4), (BLUE, ORANGE), np.arange(6)
    for left, title, owners in ((0, "Right: h / group", heads // 3), (16, "Wrong: h % kv_heads", heads % 2)):
        page.heading(left, 0.5, title)
        for head, owner in enumerate(owners.tolist()):
            page.box(left + 2.3 * head, 1.5, 2.2, 1.3, f"q{head}", tint(colours[head // 3], 0.35))
            page.arrow((left + 2.3 * head + 1.1, 2.8), (left + 6.9 * owner + 2.4 + 0.4 * head, 5.6), colours[head // 3])
        for owner, colour in enumerate(colours):
            page.box(left + 6.9 * owner + 0.6, 5.6, 5.6, 1.3, f"keys and values {owner}", tint(colour, 0.55))
    return page.figure


def fusion() -> Figure:
    page, width = Diagram(30, 8.4), 30 / 11
    separate = ["Add,\nnorm", "QKV", "RoPE", "Append", "Attend", "Merge", "Output"]
    separate += ["Add,\nnorm", "Gate\nand up", "SwiGLU", "Down"]
    fused = {"Norm, QKV, RoPE, append": 4, "Attend": 1, "Merge": 1, "Output,\nadd": 1}
    fused |= {"Norm, gate and up, SwiGLU": 3, "Down,\nadd": 1}
    for y, title, kernels in ((0.5, "Separate", [(each, 1) for each in separate]), (4.9, "Fused", list(fused.items()))):
        page.heading(0, y, f"{title}: {len(kernels)} launches")
        x = 0.0
        for name, span in kernels:
            reads_weights = any(layer in name for layer in ("QKV", "Output", "and up", "Down"))
            page.box(x, y + 0.8, span * width - 0.1, 2, name, tint(BLUE, 0.4) if reads_weights else tint(GREY, 0.2))
            x += span * width
    return page.figure


def measured_decode() -> Figure:
    panels = {"llama_decode/1b_b1_t512/bf16": "One sequence", "llama_decode/1b_b64_t512/bf16": "64 sequences"}
    return versions_chart(Results.of("llama"), panels, _TITLES)


def measured_prefill() -> Figure:
    results = Results.of("llama")
    gpu = next(sheet for sheet in DATA_SHEETS.values() if sheet.name in results.record["gpu"])
    return versions_chart(results, {"llama_prefill/1b_b1_t4096/bf16": "4,096 tokens"}, _TITLES, gpu.tensor_tflops)
