"""The figures of "Matrix multiplication"."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import titles_of, versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS
from kernellab.ops.matmul import VERSIONS

IDLE, NEEDED, NOW, SUMS = tint(GREY, 0.15), tint(BLUE, 0.3), tint(ORANGE, 0.8), tint(GREEN, 0.5)


def _cells(
    page: Diagram, x: float, y: float, shape: tuple[int, int], size: float, fill: Callable[[int, int], Any]
) -> None:
    for row, col in np.ndindex(shape):
        page.box(x + size * col, y + size * row, size, size, fill=fill(row, col))


def _name(page: Diagram, x: float, y: float, text: str) -> None:
    page.text(x, y, text, family="monospace", ha="center")


def _one_warp(page: Diagram, left: float, rows: range, cols: range) -> None:
    size, side, depth, step = 0.8, 8, 5, 1
    x, y = left + size * depth + 1.5, 1.5 + size * depth + 0.5

    def shade(is_read: bool, j: int) -> Any:
        return IDLE if not is_read else NOW if j == step else NEEDED

    _cells(page, left + 1, y, (side, depth), size, lambda row, j: shade(row in rows, j))
    _cells(page, x, 1.5, (depth, side), size, lambda j, col: shade(col in cols, j))
    _cells(page, x, y, (side, side), size, lambda row, col: SUMS if row in rows and col in cols else IDLE)
    for lane, (row, col) in enumerate(itertools.product(rows, cols)):
        page.text(x + size * (col + 0.5), y + size * (row + 0.55), str(lane), ha="center", fontsize=7.5)
    _name(page, left + 0.4, y + size * side / 2, "a")
    _name(page, x + size * side + 0.6, 1.5 + size * depth / 2, "b")
    _name(page, x + size * side + 1, y + size * side / 2, "out")


def warp_reads() -> Figure:
    page = Diagram(30, 13.8)
    for left, title, note, rows, cols in (
        (0.2, "A warp down a column", "Each lane's float of a is in another row.", range(1, 7), range(2, 3)),
        (15.8, "A warp along a row", "The lanes' floats of b are side by side.", range(2, 3), range(1, 7)),
    ):
        page.heading(left, 0.5, title)
        _one_warp(page, left, rows, cols)
        page.text(left + 1, 13.2, note, fontsize=9)
    return page.figure


def tiles() -> Figure:
    page, tile, depth, k_tiles = Diagram(30, 16.2), 2.6, 1.5, 4
    left, top = 2.0, 0.9
    x, y = left + k_tiles * depth + 0.5, top + k_tiles * depth + 0.3
    for k_tile, band in np.ndindex(k_tiles, 3):
        fill, label = (IDLE, "") if band != 1 else (NOW if k_tile == 1 else NEEDED, str(k_tile))
        page.box(left + depth * k_tile, y + tile * band, depth, tile, label, fill)
        page.box(x + tile * band, top + depth * k_tile, tile, depth, label, fill)
    _cells(page, x, y, (3, 3), tile, lambda row, col: SUMS if row == col == 1 else IDLE)
    page.text(x + 1.5 * tile, y + 1.5 * tile, "tile", ha="center", fontsize=9)
    _name(page, left + k_tiles * depth / 2, y - 0.6, "a: m × k")
    _name(page, x + 1.5 * tile, top - 0.55, "b: k × n")
    _name(page, x + 1.5 * tile, y + 3 * tile + 0.6, "out: m × n")

    page.box(20.4, 3, 9.4, 9.2, fill="none", edge=GREY)
    page.heading(20.4, 2.3, "On the SM")
    page.box(22.4, 7.6, depth, tile, "1", NOW)
    page.box(24.3, 5.7, tile, depth, "1", NOW)
    page.box(24.3, 7.6, tile, tile, "+=", SUMS)
    page.text(25.1, 3.9, "K-tiles, in shared memory", ha="center", fontsize=9)
    page.text(25.6, 11.1, "accumulators, in registers", ha="center", fontsize=9)
    for at, size in (((21.9, 8.9), "$T$"), ((23.15, 7.05), "$D$"), ((25.6, 5.15), "$T$"), ((27.5, 6.45), "$D$")):
        page.text(*at, size, ha="center", fontsize=9)
    page.arrow((x + 3 * tile + 0.5, 7.1), (20, 7.1), INK)
    return page.figure


def outer_product() -> Figure:
    page, size, top = Diagram(30, 11.4), 0.8, 2.6
    for left, side in ((0.3, 1), (9.5, 4), (20.2, 8)):
        page.heading(left, 0.5, f"{side} × {side}")
        _cells(page, left, top, (side, 1), size, lambda *_: NOW)
        _cells(page, left + 1.1, top - 1.1, (1, side), size, lambda *_: tint(BLUE, 0.6))
        _cells(page, left + 1.1, top, (side, side), size, lambda *_: SUMS)
        arithmetic = "1 multiply-add" if side == 1 else f"{side**2} multiply-adds"
        page.text(left, 10.4, f"{2 * side} reads for\n{arithmetic}", fontsize=9)
    for row, (fill, label) in enumerate(((NOW, "from a"), (tint(BLUE, 0.6), "from b"), (SUMS, "an accumulator"))):
        page.box(0.3, 5.4 + 1.1 * row, size, size, fill=fill)
        page.text(1.4, 5.85 + 1.1 * row, label, fontsize=9, color=GREY)
    return page.figure


def timeline() -> Figure:
    page, left, load, store, multiply = Diagram(30, 10), 3.8, 3.0, 1.6, 4.0
    for top, title, overlaps in ((0.5, "One buffer", False), (5.7, "Two buffers", True)):
        page.heading(0, top, title)
        page.text(0, top + 1.45, "in flight", fontsize=9)
        page.text(0, top + 2.85, "the threads", fontsize=9)
        now = left
        for step in range(3):
            waits = not overlaps or step == 0
            page.box(now if waits else now - multiply, top + 0.8, load, 1.3, f"load {step}", NEEDED)
            if waits:
                page.box(now, top + 2.2, load, 1.3, "wait", IDLE, color=GREY)
                now += load
            page.box(now, top + 2.2, store, 1.3, "store", NOW, fontsize=8)
            page.box(now + store, top + 2.2, multiply, 1.3, f"multiply {step}", SUMS)
            for barrier in (now + store, *([] if overlaps else [now + store + multiply])):
                page.arrow((barrier, top + 2.05), (barrier, top + 3.75), RED, "-", linewidth=2, zorder=3)
            now += store + multiply
    return page.figure


def hierarchy() -> Figure:
    page, top, half, size, left = Diagram(30, 15.2), 1.4, 4.6, 0.8, 13.4
    page.heading(0.2, 0.5, "A block tile: 128 × 128")
    for warp in range(4):
        x, y = 0.2 + half * (warp % 2), top + half * (warp // 2)
        page.box(x, y, half, half, f"warp {warp}", NEEDED if warp == 1 else IDLE)
    for start, end in ((top, top), (top + half, top + 16 * size)):
        page.arrow((0.2 + 2 * half, start), (left, end), GREY, "-", linestyle=":")
    page.heading(left, 0.5, "A warp tile: 64 × 64")
    for row, col in np.ndindex(16, 16):
        lane, is_first = row % 4 * 8 + col % 8, row < 4 and col < 8
        fill, label = NOW if lane == 10 else NEEDED, str(lane) if is_first or lane == 10 else ""
        page.box(left + size * col, top + size * row, size, size, label, fill, fontsize=7)
    for row, col in np.ndindex(4, 2):
        page.box(left + 8 * size * col, top + 4 * size * row, 8 * size, 4 * size, fill="none", edge=INK)
    page.text(left + 16 * size + 0.3, top + 1.5 * size, "lane 10's\nthread tile:\n16 × 8", fontsize=9, va="top")
    return page.figure


def measured_versions() -> Figure:
    titles = titles_of(VERSIONS) | {"kernellab/warp_tiled": "Warp tiling", "kernellab": "kl.matmul, 16 × 8 a thread"}
    panels = {"matmul/4096x4096x4096/f32": "m = n = k = 4,096"}
    results = Results.of("matmul")
    return versions_chart(results, panels, titles, DATA_SHEETS[gpu_slug(results.record["gpu"])].tflops)


def views() -> Figure:
    page, size, left, top, width, heads, tokens = Diagram(30, 9.4), 0.75, 2.6, 2.9, 4, 3, 6
    colours = (ORANGE, BLUE, GREEN)

    def shade(_: int, col: int) -> Any:
        head = col // width
        return tint(colours[head // heads], 0.85 if head == 0 else 0.16 if head % 2 else 0.3)

    _cells(page, left, top, (tokens, 3 * heads * width), size, shade)
    page.box(left, top, width * size, tokens * size, fill="none", edge=INK)
    for part, name in enumerate(("queries", "keys", "values")):
        page.text(left + (part + 0.5) * heads * width * size, top - 0.6, name, ha="center", fontsize=9)
    page.text(0, top + tokens * size / 2, "tokens", fontsize=9)
    page.arrow((left, 1.3), (left + 3 * heads * width * size, 1.3), INK, "<|-|>")
    page.text(left + 1.5 * heads * width * size, 0.6, "the leading dimension: from one row to the next", ha="center")
    page.arrow((left, 8.2), (left + width * size, 8.2), INK, "<|-|>")
    page.text(left + width * size + 0.4, 8.2, "the batch stride: from one head to the next")
    return page.figure


def by_size() -> Figure:
    results, figure = Results.of("matmul"), new_figure(2.9)
    axes = figure.add_subplot(xscale="log", ylim=(0, 72), xlabel="m = n = k", ylabel="TFLOP/s")
    sizes = {work: set(work.split("/")[1].split("x")) for work in results.works if work.startswith("matmul/")}
    squares = sorted((int(min(sides)), work) for work, sides in sizes.items() if len(sides) == 1)
    for impl, name, colour in (("cublas", "cuBLAS", GREY), ("kernellab", "kl.matmul", GREEN)):
        rates = [results.tflops(work, impl) for _, work in squares]
        axes.plot([side for side, _ in squares], rates, "o-", color=colour, markersize=3.5, label=name)
    for side, offset in ((4095, (-22, -24)), (4096, (0, 14)), (4224, (22, -24))):
        point = (side, results.tflops(f"matmul/{side}x{side}x{side}/f32", "kernellab"))
        pointer = {"arrowstyle": "-", "color": INK, "linewidth": 0.6}
        axes.annotate(
            f"{side:,}", point, offset, textcoords="offset points", ha="center", fontsize=8, arrowprops=pointer
        )
    peak = DATA_SHEETS[gpu_slug(results.record["gpu"])].tflops
    axes.axhline(peak, color=INK, linewidth=1, linestyle=(0, (4, 3)))
    axes.text(squares[0][0], peak - 5, "the data sheet's peak", fontsize=9)
    axes.set_xticks([2**power for power in range(8, 13)], [f"{2**power:,}" for power in range(8, 13)])
    axes.minorticks_off()
    axes.legend(loc="lower right", ncols=2)
    return figure


def gpt2() -> Figure:
    results, figure, tokens = Results.of("matmul"), new_figure(2.9), 8192
    layers = ((768, 2304), (768, 768), (768, 3072), (3072, 768), (768, 50304))
    forms = (
        ("$Y = XW$", BLUE, [f"matmul/{tokens}x{outs}x{ins}/f32" for ins, outs in layers]),
        (r"$dX = dY\,W^\top$", ORANGE, [f"matmul_nt/{tokens}x{ins}x{outs}/f32" for ins, outs in layers]),
        (r"$dW = X^\top dY$", GREEN, [f"matmul_tn/{ins}x{outs}x{tokens}/f32" for ins, outs in layers]),
    )
    axes = figure.add_subplot(ylim=(0, 1.35), yticks=np.arange(0, 1.1, 0.25), ylabel="Share of cuBLAS's speed")
    for place, (name, colour, works) in enumerate(forms):
        shares = [results.speedup(work, "kernellab", "cublas") for work in works]
        bars = axes.bar(np.arange(len(layers)) + 0.27 * (place - 1), shares, 0.25, color=colour, label=name)
        axes.bar_label(bars, fmt="{:.0%}", fontsize=8, padding=2)
    axes.set_xticks(range(len(layers)), [f"{ins:,} → {outs:,}" for ins, outs in layers])
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.legend(loc="upper center", ncols=3, borderaxespad=0)
    return figure
