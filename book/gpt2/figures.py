"""The figures of "GPT-2"."""

import math

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import colour_of
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, labelled_bars, new_figure
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS
from kernellab.models.gpt2 import Config
from kernellab.topics.gpt2.bench import BATCH, TOKENS, flops_by_part

_MONO = {"family": "monospace"}


def _recorded(file: str) -> dict:
    return Results.of("gpt2", file).record


def tokens() -> Figure:
    page = Diagram(26, 9.6)
    for row, example in enumerate(_recorded("pretrained")["examples"]):
        x, y = 0.0, 0.3 + 3.2 * row
        for i, (token, spelt) in enumerate(zip(example["ids"], example["bytes"], strict=True)):
            piece = bytes.fromhex(spelt)
            is_whole = "\ufffd" not in piece.decode(errors="replace")
            label = piece.decode().replace(" ", "·") if is_whole else piece.hex(" ")
            width = max(0.32 * len(label) + 0.6, 1.75)
            fill = tint(BLUE, 0.18 + 0.14 * (i % 2)) if is_whole else tint(ORANGE, 0.45)
            page.box(x, y, width, 1.5, label, fill, **_MONO)
            page.text(x + width / 2, y + 2.05, str(token), ha="center", fontsize=8, color=GREY)
            x += width
    return page.figure


def files() -> Figure:
    page, header = Diagram(30, 9.4), tint(GREY, 0.25)
    ids = [(f"id {i}", 2.0, tint(BLUE, 0.3)) for i in range(6)]
    entries = []
    for piece in ("!", "·t", "ing", "·the"):
        entries += [(str(len(piece)), 0.9, tint(ORANGE, 0.5)), (piece, 0.9 * len(piece), tint(BLUE, 0.3))]
    layouts = {
        "A token file": (["magic", "version", "count"], ids, "2 or 4 bytes each"),
        "A tokenizer file": (["magic", "version", "size", "end of\ntext"], entries, "a length, then that many bytes"),
    }
    for row, (title, (fields, body, note)) in enumerate(layouts.items()):
        y, x = 1.2 + 4.9 * row, 15.0
        page.heading(0, y - 0.7, title)
        for i, field in enumerate(fields):
            page.box(2.7 * i, y, 2.7, 1.7, field, header)
        page.box(2.7 * len(fields), y, x - 2.7 * len(fields), 1.7, "zeros")
        page.arrow((0, y + 2.1), (x, y + 2.1), style="<|-|>")
        page.text(x / 2, y + 2.7, "1,024 bytes", ha="center", fontsize=9, color=GREY)
        page.text(22, y + 2.7, note, ha="center", fontsize=9, color=GREY)
        for text, width, fill in body:
            page.box(x, y, width, 1.7, text, fill)
            x += width
        page.text(x + 0.5, y + 0.85, "…")
    return page.figure


def shifted() -> Figure:
    page, words = Diagram(30, 10), ["the", "warp", "that", "holds", "the", "thread", "that", "runs", "the"]
    page.text(0, 2.6, "text", fontweight="bold")
    for i, word in enumerate(words):
        page.box(3 + 3 * i, 1.9, 3, 1.4, word)
    page.box(3, 1.2, 24, 0.5, fill=tint(BLUE, 0.6))
    page.box(6, 3.5, 24, 0.5, fill=tint(ORANGE, 0.7))
    page.text(3, 0.6, "the inputs come from here", fontsize=9, color=GREY)
    page.text(30, 4.6, "and the targets from here", fontsize=9, color=GREY, ha="right")
    for shift, (name, left, colour) in enumerate((("inputs", 3, BLUE), ("targets", 18, ORANGE))):
        page.heading(left, 6.2, name)
        for i in range(8):
            fill = tint(colour, 0.7 if i == 2 else 0.25)
            page.box(left + 3 * (i % 4), 6.9 + 1.4 * (i // 4), 3, 1.4, words[i + shift], fill)
    return page.figure


def block() -> Figure:
    page, stream = Diagram(30, 13.4), 2.2
    page.arrow((0.2, stream), (29.8, stream), INK, linewidth=2.5, mutation_scale=14)
    page.text(0.2, 1.1, "the residual stream, $(B, T, C)$", fontsize=9)
    branches = {
        1.6: ("Attention: across tokens", ("ln_1", "c_attn", "attention", "c_proj"), ("C", "3C", "C", "C")),
        16.1: ("MLP: each token by itself", ("ln_2", "c_fc", "GELU", "c_proj"), ("C", "4C", "4C", "C")),
    }
    for left, (title, layers, widths) in branches.items():
        page.axes.plot([left, left], [stream, 7.5], color=GREY, linewidth=1)
        page.arrow((left, 7.5), (left + 0.7, 7.5))
        x = left + 0.7
        for layer, width in zip(layers, widths, strict=True):
            multiple = int(width[:-1] or 1)
            colour = GREEN if layer.startswith("ln") else BLUE if layer.startswith("c_") else ORANGE
            height = 1.7 * multiple
            page.box(x, 7.5 - height / 2, 2.55, height, layer, tint(colour, 0.35), fontsize=8.5)
            page.text(x + 1.27, 7.5 + height / 2 + 0.5, f"${width}$", ha="center", fontsize=9, color=GREY)
            x += 2.7
        page.axes.plot([x - 0.15, x + 0.5], [7.5, 7.5], color=GREY, linewidth=1)
        page.arrow((x + 0.5, 7.5), (x + 0.5, stream + 0.65))
        page.text(x + 0.5, stream, "+", ha="center", bbox={"boxstyle": "circle,pad=0.2", "fc": "white", "ec": INK})
        page.text(left + 6, 12.8, title, ha="center", fontweight="bold")
    return page.figure


def scatter() -> Figure:
    page, ids = Diagram(30, 11.4), (3, 0, 3, 1, 3)
    sides = (("Forward: many read one row", "table", "out"), ("Backward: many add to one row", "dtable", "dout"))
    for side, (title, table, rows) in enumerate(sides):
        left = 16 * side
        page.heading(left, 0.5, title)
        page.text(left + 2.7, 2, table, ha="center", fontsize=9, **_MONO)
        page.text(left + 10.7, 2, rows, ha="center", fontsize=9, **_MONO)
        page.text(left + 13.3, 2, "id", ha="center", fontsize=9, **_MONO)
        colours = {0: BLUE, 1: GREEN, 3: RED}
        for row in range(5):
            page.text(left + 0.2, 3.5 + 1.7 * row, str(row), fontsize=9, color=GREY)
            page.box(left + 1, 2.8 + 1.7 * row, 3.4, 1.4, fill=tint(colours[row], 0.4) if row in colours else PALE)
        for position, row in enumerate(ids):
            y = 3.5 + 1.7 * position
            page.box(left + 9, y - 0.7, 3.4, 1.4, fill=tint(colours[row], 0.4))
            page.text(left + 13.3, y, str(row), ha="center", fontsize=9)
            ends = (left + 4.5, 3.5 + 1.7 * row + (0.2 * (position - 2) if row == 3 else 0)), (left + 8.9, y)
            page.arrow(*(ends[::-1] if side else ends), colours[row])
    return page.figure


def cache() -> Figure:
    page, prompt, steps = Diagram(30, 10.6), 4, 5
    for left, title in ((0, "Starting again for each token"), (16, "With a KV cache")):
        page.heading(left, 0.5, title)
        for step in range(steps):
            y = 1.5 + 1.45 * step
            phase = "decode" if step else "prefill"
            page.text(left, y + 0.7, phase if left else f"pass {step + 1}", fontsize=9, color=GREY)
            for position in range(prompt + step):
                is_computed = not left or not step or position == prompt + step - 1
                page.box(
                    left + 2.4 + 1.3 * position, y, 1.3, 1.3, fill=tint(BLUE, 0.65) if is_computed else tint(GREY, 0.25)
                )
            page.box(left + 2.4 + 1.3 * (prompt + step), y, 1.3, 1.3, fill=tint(ORANGE, 0.7))
    keys = (("goes through the network", BLUE, 0.65), ("read from the cache", GREY, 0.25), ("chosen", ORANGE, 0.7))
    for x, (text, colour, strength) in zip((2.4, 12.6, 21.4), keys, strict=True):
        page.box(x, 9.5, 0.9, 0.9, fill=tint(colour, strength))
        page.text(x + 1.3, 9.95, text, fontsize=9)
    return page.figure


def heads() -> Figure:
    record, figure = _recorded("pretrained"), new_figure(4.1)
    words = [word.strip() for word in record["sentence"]]
    for axes, head in zip(figure.subplots(1, 2), record["heads"], strict=True):
        weights = np.where(np.tri(len(words)), head["weights"], np.nan)
        axes.imshow(weights, LinearSegmentedColormap.from_list("", [PALE, BLUE]), vmin=0, vmax=1)
        axes.set_xticks(range(len(words)), words, rotation=90, fontsize=9)
        axes.set_yticks(range(len(words)), words, fontsize=9)
        axes.set(title=f"Block {head['layer']}, head {head['head']}", xlabel="Key: the token looked at", frame_on=False)
        axes.tick_params(length=0)
    figure.axes[0].set_ylabel("Query: the token that looks")
    return figure


def _curves(losses: list[float], tested_at: list[int], held_out: list[float]) -> Figure:
    figure = new_figure(3)
    axes = figure.add_subplot(xlabel="Steps taken", ylabel="Loss")
    axes.plot(losses, color=BLUE, linewidth=1, label="on each step's batch")
    axes.plot(tested_at, held_out, "o-", color=ORANGE, markersize=4, label="on the held-out text")
    axes.legend()
    return figure


def fine_tuning() -> Figure:
    record = _recorded("pretrained")
    return _curves(record["losses"], list(map(int, record["held_out"])), list(record["held_out"].values()))


def from_scratch() -> Figure:
    record = _recorded("training")
    return _curves(record["training"]["losses"], record["held_out"]["steps"], record["held_out"]["losses"])


def temperatures() -> Figure:
    record, figure = _recorded("pretrained"), new_figure(2.9)
    names = [*(word.strip() for word in record["likeliest"]), "all the others"]
    for axes, (temperature, shares) in zip(figure.subplots(1, 3, sharey=True), record["shares"].items(), strict=True):
        values = [*shares, 1 - sum(shares)]
        labelled_bars(axes, names, values, [f"{each:.1%}" for each in values], [*[BLUE] * len(shares), GREY])
        axes.set(xlim=(0, 1.25), xticks=[], title=f"Temperature {float(temperature):g}")
        axes.spines["bottom"].set_visible(False)
    return figure


def measured_versions() -> Figure:
    results, figure = Results.of("gpt2"), new_figure(4.6)
    panels = {
        "f32": {
            "kernellab/lab": "The labs' kernels",
            "kernellab": "The fastest versions",
            "torch/eager+graph": "PyTorch",
        },
        "bf16": {
            "kernellab/unfused": "The fastest versions, from Python",
            "kernellab/fused": "Fused, from Python",
            "kernellab/unfused+graph": "The fastest versions, as a graph",
            "kernellab": "Fused, as a graph",
            "torch/eager+graph": "PyTorch",
            "torch/compile+graph": "torch.compile",
        },
    }
    sheet = DATA_SHEETS[gpu_slug(results.record["gpu"])]
    limits = {"f32": ("float32", sheet.tflops), "bf16": ("bfloat16", sheet.tensor_tflops)}
    rows = figure.subplots(2, 2, sharex="col", sharey="row", width_ratios=(5, 2), height_ratios=(3, 6))
    for (time_axes, memory_axes), (precision, titles) in zip(rows, panels.items(), strict=True):
        work, names = f"gpt2_step/b{BATCH}t{TOKENS}/{precision}", list(titles.values())
        colours = [colour_of(impl) for impl in titles]
        times, peaks = [results.ms(work, impl) for impl in titles], [results.mib(work, impl) / 1024 for impl in titles]
        labelled_bars(time_axes, names, times, [f"{each:.3g}" for each in times], colours)
        labelled_bars(memory_axes, names, peaks, [f"{each:.1f}" for each in peaks], colours)
        title, tflops = limits[precision]
        time_axes.axvline(results.record["works"][work]["flops"] / tflops / 1e9, color=INK, linestyle=(0, (4, 3)), lw=1)
        time_axes.set_title(title)
    time_axes.set(xscale="log", xlim=(3, 1100), xlabel="ms for a step, on a log scale")
    time_axes.xaxis.set_major_formatter("{x:g}")
    memory_axes.set(xlim=(0, 14), xlabel="GiB at the peak")
    return figure


def _predicted_ms(gpu: str) -> dict[str, float]:
    """The chapter's estimate for each part of the step, from the GPU's peak and a large copy's bandwidth on it."""
    bytes_per_ms = 1e6 * Results.of("triton", gpu_slug(gpu)).gbps("add/67108864/f32", "copy")
    c, tokens = Config(), BATCH * TOKENS
    blocks, head, attention = flops_by_part()
    flops = {"The blocks' GEMMs": blocks, "The LM head's GEMMs": head, "Attention": attention}
    units = {"GELU, both ways": 20, "Layernorm and residuals": 16, "The biases' gradients": 5}
    moved = {part: count * c.layers * 2 * tokens * c.channels for part, count in units.items()}
    moved |= {"Cross-entropy": 4 * tokens * c.vocabulary, "AdamW": 28 * sum(map(math.prod, c.shapes().values()))}
    return {part: each / DATA_SHEETS[gpu_slug(gpu)].tensor_tflops / 1e9 for part, each in flops.items()} | {
        part: each / bytes_per_ms for part, each in moved.items()
    }


def where_the_time_goes() -> Figure:
    profile = _recorded("profile")
    parts, predicted, figure = profile["parts"], _predicted_ms(profile["gpu"]), new_figure(3.4)
    names, times = [each["part"] for each in parts], [each["ms"] for each in parts]
    launches = ["1 launch" if each["launches"] == 1 else f"{each['launches']} launches" for each in parts]
    labels = [f"{ms:.2f}, in {count}" for ms, count in zip(times, launches, strict=True)]
    axes = figure.add_subplot(xlim=(0, 1.4 * max(times)), xlabel="ms of a bfloat16 step")
    labelled_bars(axes, names, times, labels, BLUE)
    axes.containers[0].set_label("measured")
    axes.barh(range(len(names)), [predicted.get(name, 0) for name in names], 0.26, color=ORANGE, label="predicted")
    axes.legend(loc="lower right")
    return figure


def tokens_a_second() -> Figure:
    names = {"torch/transformers": "transformers", "kernellab/stream": "model.stream", "kernellab": "model.generate"}
    results, figure = Results.of("gpt2"), new_figure(1.7)
    rates = [1000 / results.ms("gpt2_generate/124m_b1/bf16", impl) for impl in names]
    axes = figure.add_subplot(xlim=(0, 1.15 * max(rates)), xlabel=f"Tokens a second, on an {results.record['gpu']}")
    labelled_bars(axes, list(names.values()), rates, [f"{each:,.0f}" for each in rates], list(map(colour_of, names)))
    return figure
