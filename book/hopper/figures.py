"""The figures of "Hopper"."""

import numpy as np
from matplotlib.figure import Figure

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import titles_of, versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS, H100
from kernellab.ops import hopper
from kernellab.ops.tensor_cores import GPT2_PRODUCTS, LAB_VERSIONS, TMA_VERSIONS, WGMMA_VERSION, work_name
from kernellab.ops.tensor_cores.hopper import Plan

COLOURS = (BLUE, ORANGE, GREEN, RED)


def phases() -> Figure:
    page, left, length = Diagram(30, 8.2), 6.2, 7.8
    for y, name in (
        (1.0, "arrivals"),
        (2.9, "the barrier"),
        (4.9, "wait(0), wait(2), …"),
        (6.3, "wait(−1), wait(1), …"),
    ):
        page.text(left - 0.4, y, name, ha="right", fontsize=9)
    for phase, arrivals in enumerate(((0.25, 0.5, 1), (0.4, 0.8, 1), (0.2, 0.65, 1))):
        x = left + phase * length
        page.box(x, 2.2, length, 1.4, f"phase {phase}, parity {phase % 2}", tint(COLOURS[phase % 2], 0.45))
        for number, share in enumerate(arrivals, start=1):
            page.text(x + share * length, 0.5, str(number), ha="center", fontsize=9)
            page.arrow((x + share * length, 1), (x + share * length, 2.2), INK)
        for parity in range(2):
            text, fill = ("blocks", tint(GREY, 0.45)) if parity == phase % 2 else ("passes", tint(GREY, 0.1))
            page.box(x, 4.3 + 1.4 * parity, length, 1.2, text, fill)
    page.text(left + 3 * length, 7.6, "time →", ha="right", fontsize=9, color=GREY)
    return page.figure


def ring() -> Figure:
    page, left, width, pitch = Diagram(30, 11.6), 5.0, 5.6, 6.3
    stages = ((8, "on its way"), (5, "being read"), (6, "landed"), (7, "on its way"))
    page.text(left - 0.4, 7.5, "full barrier", ha="right", fontsize=9)
    for stage, (step, state) in enumerate(stages):
        x, has_landed = left + stage * pitch, state != "on its way"
        page.text(x, 3.5, f"stage {stage}", fontsize=9, color=GREY)
        page.box(x, 4, width, 2.6, f"step {step}\n{state}", tint(COLOURS[stage], 0.55 if has_landed else 0.18))
        page.box(x, 6.8, width, 1.4, f"phase {step // 4} {'has ended' if has_landed else 'lacks bytes'}")
        if not has_landed:
            page.text(x + 0.7 * width, 1.6, "TMA", ha="center", fontsize=9)
            page.arrow((x + 0.7 * width, 2.1), (x + 0.7 * width, 4), INK)
    middle = left + pitch + 0.7 * width
    page.text(
        middle + 1,
        1.1,
        "The producer has step 9 next, and waits\nfor this stage's empty barrier",
        ha="center",
        fontsize=9,
    )
    page.arrow((middle, 2.1), (middle, 4), GREY, linestyle=(0, (3, 2)))
    page.arrow((middle, 8.3), (middle, 9.8), INK)
    page.text(
        middle + 1, 10.7, "The consumers will release this stage,\nand find step 6 waiting", ha="center", fontsize=9
    )
    return page.figure


def column_sums() -> Figure:
    panels = {"column_sums/4096x16896/f32": "The columns of 4,096 × 16,896, in float32"}
    return versions_chart(Results.of("hopper"), panels, titles_of(hopper.VERSIONS))


def descriptor() -> Figure:
    page, left, top, width, height, read = Diagram(30, 15.4), 5.5, 2.2, 2.1, 0.8, (2, 3)
    for row, place in np.ndindex(16, 8):
        chunk = place ^ row % 8
        fill = tint(BLUE, 0.55) if chunk in read else tint(GREY, 0.2 if row < 8 else 0.1)
        page.box(left + width * place, top + height * row, width, height, str(chunk), fill)
    for row in (0, 1, 7, 8, 15):
        page.text(left - 0.3, top + height * (row + 0.5), f"row {row}", ha="right", fontsize=9, color=GREY)
    start, right = left + width * read[0], left + 8 * width + 0.6
    page.text(start, 0.5, "start: the tile's address + 32 bytes", ha="center", fontsize=9)
    page.arrow((start, 1), (start, top), INK)
    page.arrow((right, top), (right, top + 8 * height), INK, "<|-|>")
    page.text(right + 0.5, top + 4 * height, "stride: one atom,\nor 1,024 bytes", fontsize=9)
    return page.figure


def ends() -> Figure:
    page, left = Diagram(30, 14.6), 3.0
    delay, tile, writing, rounding = 2.0, 7.5, 3.6, 0.3
    # Each has the pause before the second tile's multiplying, and that before the first tile's writing.
    plans = (
        ("A block for each tile", writing + delay, 0.0),
        ("Persistent", writing, 0.0),
        ("With deferred stores", rounding, 0.8),
    )
    for index, (title, pause, postponed) in enumerate(plans):
        top = 0.5 + 4.9 * index
        page.heading(0, top, title)
        for row, name in enumerate(("copy", "multiply", "write")):
            page.text(0, top + 1.25 + 1.05 * row, name, fontsize=9)
        for number in range(2):
            begins = left + delay + number * (tile + pause)
            copies_from = begins - delay if index == 0 or number == 0 else left + tile + rounding
            label = f"tile {number}"
            page.box(copies_from, top + 0.75, begins + tile - delay - copies_from, 1, label, tint(ORANGE, 0.5))
            page.box(begins, top + 1.8, tile, 1, label, tint(BLUE, 0.5))
            page.box(
                begins + tile + (rounding if number else 1) * postponed,
                top + 2.85,
                writing,
                1,
                label,
                tint(GREEN, 0.45),
            )
    return page.figure


def waves() -> Figure:
    figure = new_figure(2.5)
    for axes, width in zip(figure.subplots(1, 2, sharex=True, sharey=True), (256, 192), strict=True):
        tiles = Plan(width).work_tiles(8192, 768, 1)
        for wave, first in enumerate(range(0, tiles, H100.sms)):
            busy = min(H100.sms, tiles - first)
            bar = axes.bar(wave * width, busy, width, align="edge", color=tint(BLUE, 0.5), edgecolor="white")
            axes.bar_label(bar, [f"{busy} tiles"], label_type="center", fontsize=9)
        axes.set(title=f"Tiles of 128 × {width}", xlabel="Time", xticks=[], yticks=[0, H100.sms], ylim=(0, H100.sms))
    figure.axes[0].set(ylabel="SMs at work", xlim=(0, 520))
    return figure


def gemm_versions() -> Figure:
    panels = {
        work_name("nn", 4096, 4096, 4096): "4,096 × 4,096 times 4,096 × 4,096",
        work_name("nn", 8192, 3072, 768): "8,192 × 768 times 768 × 3,072",
    }
    titles = titles_of((LAB_VERSIONS[-1], WGMMA_VERSION, *TMA_VERSIONS))
    titles |= {"kernellab/outbox": "Overlapped epilogue", "kernellab": "kl.matmul, with multicast"}
    results = Results.of("tensor_cores")
    return versions_chart(results, panels, titles, DATA_SHEETS[gpu_slug(results.record["gpu"])].tensor_tflops)


def gpt2() -> Figure:
    results, figure = Results.of("tensor_cores"), new_figure(3.1)
    axes = figure.add_subplot(ylim=(0, 1.4), xlabel="Input and output sizes", ylabel="Our speed over cuBLAS's")
    places = np.arange(len(GPT2_PRODUCTS))
    for i, (name, colour) in enumerate((("forward", BLUE), ("input's gradient", GREEN), ("weight's gradient", ORANGE))):
        ratios = [results.speedup(work_name(*three[i]), "kernellab", "torch") for three in GPT2_PRODUCTS.values()]
        bars = axes.bar(places + 0.28 * (i - 1), ratios, 0.26, color=tint(colour, 0.6), label=name)
        axes.bar_label(bars, fmt="%.2f", label_type="center", fontsize=8.5)
    axes.axhline(1, color=INK, linewidth=1, linestyle=(0, (4, 3)))
    axes.set_xticks(places, list(GPT2_PRODUCTS))
    axes.set_yticks([0, 0.5, 1])
    axes.legend(loc="upper center", ncols=3)
    return figure


def overlap() -> Figure:
    page, end = Diagram(22.5, 10.6), 16

    def bar(start: float, length: float, y: float, text: str, colour: str) -> None:
        if 0 <= start < end:
            shown = min(length, end - start)
            page.box(6.2 + start, y, shown, 0.9, text if shown == length else "", tint(colour, 0.45), fontsize=8.5)

    def lanes(y: float, title: str, *names: str) -> None:
        page.heading(0, y - 0.6, title)
        for i, name in enumerate(names):
            page.text(5.9, y + i + 0.45, name, ha="right", fontsize=9)
            page.box(6.2, y + i, end, 0.9, fill=tint(GREY, 0.06))

    lanes(1, "One warpgroup, waiting for each GEMM", "Tensor cores", "Softmax")
    for j in range(4):
        bar(4 * j, 1, 1, f"$S_{j}$", BLUE)
        bar(4 * j + 1, 2, 2, f"$P_{j}$", BLUE)
        bar(4 * j + 3, 1, 1, f"$O_{j}$", BLUE)
    lanes(4.3, "One warpgroup, pipelined", "Tensor cores", "Softmax")
    for j in range(6):
        bar(3 * j, 1, 4.3, f"$S_{j}$", BLUE)
        bar(3 * j + 1, 2, 5.3, f"$P_{j}$", BLUE)
        bar(3 * j + 4, 1, 4.3, f"$O_{j}$", BLUE)
    lanes(7.6, "Two warpgroups, in ping-pong", "Tensor cores", "Softmax of the first", "Softmax of the second")
    for j, group in np.ndindex(4, 2):
        start = 4 * j + 2 * group
        bar(start, 1, 7.6, f"$S_{j}$", COLOURS[group])
        bar(start + 1, 2, 8.6 + group, f"$P_{j}$", COLOURS[group])
        bar(start + 5, 1, 7.6, f"$O_{j}$", COLOURS[group])
    return page.figure
