"""The figures of "Convolution and batch norm"."""

import itertools
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import titles_of, versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, new_figure
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS
from kernellab.ops.conv_bn import VERSIONS

FORMS = ("As trained", "Folded", "Folded and fused")
FILLS = {"conv": tint(BLUE, 0.35), "batch norm": tint(ORANGE, 0.45)}
OTHER_FILL = tint(GREEN, 0.35)  # for what fusing removes

Cell = tuple[str, Any]  # its text and its fill


def _grid(page: Diagram, x: float, y: float, shape: tuple[int, int], size: float, cell: Callable[..., Cell]) -> None:
    for row, col in itertools.product(*map(range, shape)):
        page.box(x + col * size, y + row * size, size, size, *cell(row, col), fontsize=min(9, 12 * size))


def window() -> Figure:
    page, size, side = Diagram(30, 14.6), 0.56, 5

    def padded(row: int, col: int) -> Cell:
        is_padding, in_window = not (0 < row <= side and 0 < col <= side), row < 3 and 2 <= col < 5
        fill = PALE if is_padding else tint(BLUE, 0.3)
        return "0" if is_padding else "", tint(ORANGE, 0.6) if in_window else fill

    for x, title in ((3.4, "The input, padded"), (11.2, "Filter 0"), (22.4, "The output")):
        page.heading(x, 0.5, title)
    total = (17.6, 7.66)
    for channel in range(3):
        top = 1.3 + 4.4 * channel
        middle = top + 3.5 * size
        page.text(0, middle, f"channel {channel}", fontsize=9)
        _grid(page, 3.4, top, (side + 2, side + 2), size, padded)
        page.box(3.4 + 2 * size, top, 3 * size, 3 * size, fill="none", edge=INK)
        page.text(9.3, middle, "×", ha="center", fontsize=13)
        _grid(page, 11.2, middle - 1.5 * size, (3, 3), size, lambda *_: ("", tint(GREEN, 0.5)))
        page.arrow((13.2, middle), (total[0] - 1.7, total[1] + 0.5 * (channel - 1)))
    page.box(total[0] - 1.6, total[1] - 1, 3.6, 2, "add all 27,\nand the bias")
    for channel, top in enumerate((3.9, 8.8)):
        _grid(page, 22.4, top, (side, side), size, lambda *_: ("", tint(BLUE, 0.3)))
        page.text(25.7, top + 2.5 * size, f"channel {channel},\nfrom filter {channel}", fontsize=9)
    page.box(22.4 + 2 * size, 3.9, size, size, fill=ORANGE, edge=INK)
    page.arrow((17.8, 6.6), (22.4 + 2.4 * size, 3.85), connectionstyle="arc3,rad=-0.5")
    return page.figure


def passes() -> Figure:
    page, input_mb = Diagram(30, 13.6), 64 * 16 * 64 * 64 * 4 / 1e6
    kernels = (["conv", "batch norm", "PReLU"], ["conv", "PReLU"], ["conv + PReLU"])
    for index, (title, names) in enumerate(zip(FORMS, kernels, strict=True)):
        top = 0.2 + 4.6 * index
        page.heading(0, top + 1.3, title)
        page.text(0, top + 2.4, f"{input_mb * (4 * len(names) - 1):.1f} MB", fontsize=9)
        page.box(6.6, top + 2.6, 23.4, 1.3)
        page.box(7.6, top + 2.75, 1.7, 1, "x", "white", GREY)
        for place, name in enumerate(names):
            left = 9 + 6.2 * place
            page.box(left, top, 4.4, 1.4, name, FILLS.get(name.partition(" +")[0], OTHER_FILL))
            page.arrow((left - 0.3, top + 2.75), (left + 0.7, top + 1.4), INK)
            page.arrow((left + 3.7, top + 1.4), (left + 4.7, top + 2.75), INK)
            page.box(left + 3.6, top + 2.75, 3.4, 1, "out" if name == names[-1] else "", "white", GREY)
    page.text(29.7, 12.65, "global memory", ha="right", fontsize=9, color=GREY)
    return page.figure


def halo() -> Figure:
    page, size, (rows, cols), top = Diagram(30, 12.6), 0.72, (4, 8), 1.3

    def element(row: int, col: int) -> Cell:
        """The text and the fill for one element of the tile with its halo."""
        is_own = 0 < row <= rows and 0 < col <= cols
        return ("0", PALE) if col == 0 else ("", tint(BLUE, 0.5) if is_own else tint(ORANGE, 0.6))

    page.heading(0, 0.5, "One input channel, cut into tiles")
    _grid(page, size, top, (3 * rows, 2 * cols), size, lambda *_: ("", tint(GREY, 0.22)))
    _grid(page, 0, top + (rows - 1) * size, (rows + 2, cols + 2), size, element)
    for down, across in itertools.product(range(3), range(2)):
        page.box(size * (1 + across * cols), top + size * down * rows, size * cols, size * rows, fill="none", edge=GREY)

    left, inset = 19.6, top + (rows - 1) * size
    page.heading(left, 0.5, "Shared memory")
    page.arrow((13, top + 6 * size), (left - 0.6, top + 6 * size), INK)
    page.text(16, top + 5.2 * size, "the block copies", ha="center", fontsize=9)
    _grid(page, left, inset, (rows + 2, cols + 2), size, element)
    page.box(left + 7 * size, inset, 3 * size, 3 * size, fill="none", edge=INK)
    page.box(left + 8 * size, inset + size, size, size, fill=BLUE)
    page.text(left + 8.5 * size, inset - 0.7, "one thread's window", ha="center", fontsize=9)
    key = ((0, "", tint(BLUE, 0.5), "the tile"), (4.6, "", tint(ORANGE, 0.6), "halo, from the neighbouring tiles"))
    for x, text, fill, label in (*key, (16.4, "0", PALE, "halo, from the padding")):
        page.box(x, 11.2, size, size, text, fill, fontsize=8.5)
        page.text(x + 1.1, 11.2 + size / 2, label, fontsize=9)
    return page.figure


def sliding() -> Figure:
    page, size, pixels = Diagram(30, 8.4), 1.05, 4
    for pixel in range(pixels):
        left = 0.6 + 5 * pixel
        page.text(left + 1.5 * size, 0.6, f"output {pixel}", ha="center", fontsize=9)
        _grid(page, left, 1.4, (pixels + 2, 3), size, lambda *_: ("", PALE))
        _grid(page, left, 1.4 + pixel * size, (3, 3), size, lambda *_: ("", tint(ORANGE, 0.6)))
        page.box(left, 1.4 + pixel * size, 3 * size, 3 * size, fill="none", edge=INK)

    def uses(row: int, _: int) -> Cell:
        count = sum(pixel <= row < pixel + 3 for pixel in range(pixels))
        return str(count), tint(BLUE, 0.18 * count)

    page.arrow((20, 1.4 + 3 * size), (23.6, 1.4 + 3 * size), INK)
    page.text(24.6 + 1.5 * size, 0.6, "uses of each pixel", ha="center", fontsize=9)
    _grid(page, 24.6, 1.4, (pixels + 2, 3), size, uses)
    return page.figure


def measured_versions() -> Figure:
    panels = {"conv_bn_prelu/64x16x64x64/f32": "64 images", "conv_bn_prelu/1x16x64x64/f32": "One image"}
    results, titles = Results.of("conv_bn"), titles_of(VERSIONS) | {"kernellab": "kl.conv2d"}
    return versions_chart(results, panels, titles, DATA_SHEETS[gpu_slug(results.record["gpu"])].tflops)


def layouts() -> Figure:
    page, size, channels = Diagram(30, 9), 1.15, 4
    fills = [tint(colour, 0.45) for colour in (BLUE, ORANGE, GREEN, RED)]
    for index, (transposed, groups) in enumerate(itertools.product((False, True), (1, 2))):
        left, per_group = 1.4 + 7.6 * index, channels // groups
        page.heading(left - 1.2, 0.5, "Transposed" if transposed else "Ordinary")
        page.text(left - 1.2, 1.5, "two groups" if groups > 1 else "one group", fontsize=9)
        first, second = ("in", "out") if transposed else ("out", "in")
        page.text(left - 0.7, 3.6 + 2 * size, first, ha="center", rotation=90, fontsize=9, color=GREY)
        across = second if groups == 1 else f"{second} / 2"
        page.text(left + per_group * size / 2, 3, across, ha="center", fontsize=9, color=GREY)
        for row, col in itertools.product(range(channels), range(per_group)):
            output = row // per_group * per_group + col if transposed else row
            page.box(left + col * size, 3.6 + row * size, size, size, str(output), fills[output])
    return page.figure


def gtcrn_errors() -> Figure:
    rows, figure = Results.of("conv_bn", "models").record["gtcrn"], new_figure(2.9)
    axes = figure.add_subplot(yscale="log", ylim=(2e-8, 3e-6), xlim=(0.4, len(rows) + 0.6), ylabel="Error")
    numbers = range(1, len(rows) + 1)
    series = (("pytorch", "PyTorch", GREY, "x"), ("separate", FORMS[0], BLUE, "o"), ("fused", FORMS[2], ORANGE, "D"))
    for key, label, colour, marker in series:
        axes.plot(numbers, [row[key] for row in rows], marker, color=colour, markersize=4.5, label=label)
    first_transposed = next(number for number, row in zip(numbers, rows, strict=True) if row["transposed"])
    axes.axvspan(first_transposed - 0.5, len(rows) + 0.6, color=PALE, zorder=0)
    axes.text(first_transposed - 0.2, 2.6e-8, "transposed", fontsize=9, color=GREY)
    axes.set(xticks=numbers, xlabel="The pairs, in the order that the model runs them")
    axes.legend(loc="upper center", ncols=3)
    return figure


def block() -> Figure:
    page, left = Diagram(30, 13), 1.6
    trained = ["conv", "batch norm", "ReLU", "conv", "batch norm", "add", "ReLU"]
    forms = (trained, [name for name in trained if name != "batch norm"], ["conv + ReLU", "conv + add + ReLU"])
    for index, (title, names) in enumerate(zip(FORMS, forms, strict=True)):
        top, x = 1.3 + 4.3 * index, left
        page.heading(0, top - 0.8, title)
        page.arrow((0, top + 0.65), (left, top + 0.65), INK)
        for name in names:
            width = 1.3 + 0.26 * len(name)
            page.box(x, top, width, 1.3, name, FILLS.get(name.partition(" +")[0], OTHER_FILL))
            page.arrow((x + width, top + 0.65), (x + width + 1, top + 0.65), INK)
            if "add" in name:
                below, middle = top + 2.2, x + width / 2
                page.axes.plot([0.6, 0.6, middle], [top + 0.65, below, below], color=GREY, linewidth=1)
                page.arrow((middle, below), (middle, top + 1.3))
                page.text(middle + 0.4, below - 0.2, "shortcut", fontsize=9, color=GREY)
            x += width + 1
    return page.figure


def savings() -> Figure:
    results, figure = Results.of("conv_bn"), new_figure(3.1)
    works = {
        "Our layer, 64 images": "conv_bn_stages/64x16x64x64/f32",
        "Our layer, one image": "conv_bn_stages/1x16x64x64/f32",
        "GTCRN's pairs": "gtcrn_pairs/22/f32",
        "ResNet-18, one photo": "resnet18/1x3x224x224/f32",
        "ResNet-18, 32 photos": "resnet18/32x3x224x224/f32",
    }
    axes = figure.add_subplot(xlim=(0, 1), xlabel=f"Share of the time as trained, on an {results.record['gpu']}")
    parts = {"What remains": FILLS["conv"], "Saved by fusing": OTHER_FILL, "Saved by folding": FILLS["batch norm"]}
    for row, work in enumerate(works.values()):
        times = [results.ms(work, impl) for impl in ("kernellab", "kernellab/folded", "kernellab/separate")]
        edges = [0, *(ms / times[-1] for ms in times)]
        for (label, fill), (start, end) in zip(parts.items(), itertools.pairwise(edges), strict=True):
            bar = axes.barh(row, end - start, 0.68, start, color=fill, edgecolor="white", label=None if row else label)
            axes.bar_label(bar, [f"{end - start:.0%}"], label_type="center", fontsize=9)
    axes.set_yticks(range(len(works)), list(works))
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.xaxis.set_major_formatter("{x:.0%}")
    figure.legend(loc="outside upper right", ncols=3)
    return figure
