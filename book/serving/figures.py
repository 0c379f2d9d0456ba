"""The figures of "Serving"."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kernellab.course.pictures.charts import versions_chart
from kernellab.course.pictures.diagram import Diagram, Point, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure
from kernellab.course.results import Results
from kernellab.topics.serving.bench import attention, requests


def counted_tradeoff() -> Figure:
    figure, marked = new_figure(3.2), np.array([1, 16, 64, 256, 1024])
    axes = figure.add_subplot(xlabel="Inter-token latency in ms", ylabel="Thousands of tokens a second")
    axes.set(xlim=(0, 10), ylim=(0, 235))
    for cached, colour in ((128, GREEN), (512, BLUE), (2048, ORANGE)):
        batch = np.arange(1, 2500)
        ms = (np.maximum(820, 3.5 * batch) + 5.6 * cached / 512 * batch) / 1000
        axes.plot(ms, batch / ms, color=colour, marker="o", markevery=list(marked - 1), markersize=4)
        axes.text(9.9, (batch / ms)[-1] + 7, f"{cached:,} tokens cached", ha="right")
        for each in marked if cached == 512 else ():
            place, label = (ms[each - 1], each / ms[each - 1]), f"B = {each:,}"
            offset, side = ((-6, 2), "right") if each < 64 else ((2, -13), "left" if each < 1024 else "center")
            axes.annotate(label, place, offset, textcoords="offset points", fontsize=9, ha=side)
    return figure


def batching() -> Figure:
    page, lengths = Diagram(30, 11.4), dict(zip("ABCDEFGH", (3, 10, 4, 9, 3, 2, 7, 4), strict=True))
    for top, title in ((0, "Static"), (6, "Continuous")):
        ends = [0, 0, 0]
        for number, (name, length) in enumerate(lengths.items()):
            if title == "Static" and number % 3 == 0:
                ends = [max(ends)] * 3
            place = int(np.argmin(ends))
            for step in range(length):
                fill = tint(BLUE, 0.35) if step else tint(ORANGE, 0.6)
                page.box(1.12 * (ends[place] + step), top + 1.3 + 1.25 * place, 1.12, 1.15, name, fill)
            ends[place] += length
        page.heading(0, top + 0.5, f"{title} batching: {max(ends)} steps")
    return page.figure


def ragged_batch() -> Figure:
    page, left, width = Diagram(30, 10.2), 6, 3
    chunks = {"A": ([41], BLUE), "B": ([7], GREEN), "C": (range(6), ORANGE)}
    for row, label in enumerate(("Request", "Position", "Matmuls", "Attention", "Output layer")):
        page.text(0, 0.9 + (1.4 * row if row < 2 else 2.2 * row - 0.6), label)
    page.box(left, 4, 8 * width, 1.4, "one matrix of 8 rows", tint(GREY, 0.25))
    for name, (positions, colour) in chunks.items():
        for i, position in enumerate(positions):
            page.box(left + width * i, 0.2, width, 1.4, name, tint(colour, 0.45))
            page.box(left + width * i, 1.6, width, 1.4, str(position), tint(colour, 0.2))
        keys = f"{positions[-1] + 1} keys" if len(positions) == 1 else "6 keys, under the causal mask"
        page.box(left, 6.2, width * len(positions), 1.4, keys, tint(colour, 0.45))
        left += width * len(positions)
        page.box(left - width, 8.4, width, 1.4, "logits", tint(colour, 0.45))
    return page.figure


def page_tables() -> Figure:
    page, held = Diagram(34, 9), dict[int, tuple[str, Any]]()
    for name, length, table, left, colour in (("A", 10, (5, 0, 3), 5, BLUE), ("B", 6, (2, 6), 21, GREEN)):
        page.text(left, 0.5, f"{name}'s page table, for {length} tokens")
        for i, number in enumerate(table):
            page.box(left + 2.2 * i, 1.3, 2.2, 1.3, str(number), tint(colour, 0.4))
            page.arrow((left + 2.2 * i + 1.1, 2.6), (4.28 * number + 2, 6), colour)
        held |= {4 * table[i // 4] + i % 4: (str(i), tint(colour, 0.4)) for i in range(length)}
    for slot in range(32):
        page.box(4.28 * (slot // 4) + slot % 4, 6, 1, 1.4, *held.get(slot, ("", tint(GREY, 0.25))))
    for number in range(8):
        page.text(4.28 * number + 2, 8.2, f"page {number}", ha="center", fontsize=9, color=GREY)
    return page.figure


def verification() -> Figure:
    page, good, bad, unused = Diagram(30, 8.4), tint(GREEN, 0.45), tint(RED, 0.4), tint(GREY, 0.2)
    given = (("The", unused), ("cat", tint(BLUE, 0.35)), ("sat", good), ("on", good), ("a", bad), ("mat", unused))
    chosen = (("sat", good), ("on", good), ("the", tint(ORANGE, 0.6)), ("rug", unused), (".", unused))
    page.text(0, 2, "Goes in")
    page.text(0, 6, "The target's choice")
    for x, label in ((5, "cached"), (8.6, "last token"), (17.6, "the draft's four guesses")):
        page.text(x + 1.5, 0.5, label, ha="center", fontsize=9, color=GREY)
    for i, (word, fill) in enumerate(given):
        page.box(5 + 3.6 * i, 1.3, 3, 1.4, word, fill)
    for i, (word, fill) in enumerate(chosen, 2):
        page.box(5 + 3.6 * i, 5.3, 3, 1.4, word, fill)
        page.arrow((2.9 + 3.6 * i, 2.7), (5.6 + 3.6 * i, 5.3))
        if i < 5:
            page.text(6.7 + 3.6 * i, 4.4, "=" if fill == good else "≠", ha="center", fontsize=13)
    page.text(17.3, 7.6, "three tokens from one step", ha="center", fontsize=9, color=GREY)
    return page.figure


def acceptance() -> Figure:
    figure, p, q = new_figure(2.6), np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.2, 0.6])
    tokens, kept = ["token 0", "token 1", "token 2"], np.minimum(p, q)
    panels = ("The draft, q", q, "rejected", RED), ("The target, p", p, "residual", ORANGE)
    for axes, (title, whole, rest, colour) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for heights, bottoms, label, fill in ((kept, 0, "accepted", GREEN), (whole - kept, kept, rest, colour)):
            bars = axes.bar(tokens, heights, 0.75, bottoms, color=tint(fill, 0.5))
            labels = [f"{label} {each:.1f}" if each else "" for each in heights]
            axes.bar_label(bars, labels, label_type="center", fontsize=9)
        axes.set(title=title, ylim=(0, 0.65))
    return figure


def measured_attention() -> Figure:
    titles = {"kernellab/contiguous": "Contiguous", "kernellab": "Paged"}
    return versions_chart(Results.of("serving"), {attention.WORK.name: "32 heads that share 8, in bfloat16"}, titles)


def measured_tradeoff() -> Figure:
    results, figure, work, load = Results.of("serving"), new_figure(3.6), requests.WORK.name, requests.full_load()
    axes = figure.add_subplot(xlabel=f"Mean time of a step in ms, on an {results.record['gpu']}")
    bandwidth, written = 1e9 * results.gbps(attention.WORK.name, "copy"), sum(load.counts)
    measured, counted = list[Point](), list[Point]()
    for impl, batch in requests.BATCHES.items():
        steps = load.least_seconds(batch, bandwidth, 700e12)
        for points, ms in ((measured, results.ms(work, impl)), (counted, 1000 * sum(steps))):
            points.append((ms / len(steps), written / ms))
        label = f"{batch}: {measured[-1][1] / counted[-1][1]:.0%}"
        offset, side = ((-7, 1), "right") if batch < 64 else ((0, 7), "center")
        axes.annotate(label, measured[-1], offset, textcoords="offset points", fontsize=9, ha=side)
        axes.annotate(str(batch), counted[-1], (-7, 0), textcoords="offset points", fontsize=9, ha="right")
    axes.plot(*zip(*counted, strict=True), color=GREY, marker="o", label="What the bytes and FLOPs allow")
    axes.plot(*zip(*measured, strict=True), color=GREEN, marker="o", label="The engine")
    axes.axhline(written / results.ms(work, "torch"), color=INK, linestyle=(0, (4, 3)), label="transformers' best")
    axes.margins(0.08)
    axes.set(xlim=(0, None), ylim=(0, None), ylabel="Thousands of tokens a second")
    axes.legend()
    return figure
