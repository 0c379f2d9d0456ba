"""The figures of "Attention"."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, new_figure
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS
from kernellab.ops.attention.band import band_of
from kernellab.ops.attention.versions import VERSIONS

COLOURS = (BLUE, ORANGE, GREEN, RED)
TITLES = {f"kernellab/{version.name}": version.title for version in VERSIONS}
PEERS = {
    "torch/math": "PyTorch, unfused",
    "torch/efficient": "PyTorch, memory-efficient",
    "torch/flash": "PyTorch, FlashAttention-2",
    "torch/cudnn": "PyTorch, cuDNN",
}
SHAPES = {
    "b8h12t1024d64_causal": "GPT-2's shape, causal",
    "b4h16t4096d128_causal": "N = 4,096, d = 128, causal",
    "b4h16t4096d128": "The same with no mask",
}


def matrices() -> Figure:
    page, side, thin, row, top = Diagram(31, 11.4), 8, 1.6, 5, 2.4

    def matrix(x: float, y: float, width: float, height: float, name: str, colour: str, with_row: bool = False) -> None:
        page.box(x, y, width, height, fill=tint(colour, 0.22))
        page.text(x + width / 2, y + min(height / 2, 2), name, ha="center", fontsize=12)
        if with_row:
            page.box(x, y + row, width, 0.5, fill=tint(colour, 0.9))

    matrix(1.4, top, thin, side, "$Q$", BLUE, with_row=True)
    matrix(3.4, top - thin - 0.4, side, thin, r"$K^\top$", BLUE)
    matrix(3.4, top, side, side, "scores $S$", ORANGE, with_row=True)
    page.arrow((11.7, top + row + 0.25), (15.3, top + row + 0.25), INK)
    page.text(13.5, top + row - 0.5, "softmax", ha="center", fontsize=9)
    matrix(15.6, top, side, side, "probabilities $P$", ORANGE, with_row=True)
    page.text(24.4, top + side / 2, "×", ha="center", fontsize=14)
    matrix(25.2, top, thin, side, "$V$", BLUE)
    page.text(27.6, top + side / 2, "=", ha="center", fontsize=14)
    matrix(28.4, top, thin, side, "$O$", GREEN, with_row=True)
    page.text(0.7, top + side / 2, "queries", rotation=90, ha="center", fontsize=9, color=GREY)
    for x in (7.4, 19.6):
        page.text(x, top + side + 0.6, "keys", ha="center", fontsize=9, color=GREY)
    for x, name in ((2.2, "$d_k$"), (26, "$d_v$"), (29.2, "$d_v$")):
        page.text(x, top + side + 0.6, name, ha="center", fontsize=9, color=GREY)
    return page.figure


def heads() -> Figure:
    page, tokens = Diagram(24, 7.2), 3

    def cell(x: float, y: float, head: int, token: int) -> None:
        page.box(x, y, 2.2, 1, f"head {head}\ntoken {token}", tint(COLOURS[head], 0.4), fontsize=8)

    page.heading(0, 0.4, "The heads' outputs, in the order of memory")
    for place in range(2 * tokens):
        cell(5.4 + 2.2 * place, 1, place // tokens, place % tokens)
    page.heading(0, 3.1, "Permuted: a row is one token")
    page.heading(13, 3.1, "Only reshaped: the rows are mixed up")
    for place in range(2 * tokens):
        cell(2 + 2.2 * (place % 2), 3.8 + place // 2, place % 2, place // 2)
        cell(15.5 + 2.2 * (place % 2), 3.8 + place // 2, place // tokens, place % tokens)
    for token in range(tokens):
        for x in (1.7, 15.2):
            page.text(x, 4.3 + token, f"row {token}", ha="right", fontsize=8.5, color=GREY)
    return page.figure


def _grid(page: Diagram, x: float, y: float, cells: dict[tuple[int, int], tuple[int, int]], side: int = 4) -> None:
    """A matrix of tiles. `cells` gives the block that takes each, and at which of its steps."""
    for row, col in np.ndindex(side, side):
        block, step = cells.get((row, col), (None, 0))
        if block is None:
            page.box(x + col, y + row, 1, 1)
        else:
            page.box(x + col, y + row, 1, 1, str(step + 1), tint(COLOURS[block], 0.4))
    page.text(x - 0.35, y + side / 2, "queries", rotation=90, ha="center", fontsize=9, color=GREY)
    page.text(x + side / 2, y - 0.35, "keys", ha="center", fontsize=9, color=GREY)


def schedules() -> Figure:
    page, every = Diagram(19.5, 7.3), list(np.ndindex(4, 4))
    panels = (
        (
            "FlashAttention-1",
            {(r, c): (0, 4 * c + r) for r, c in every},
            "One block. Every step reads\nand writes a tile of $O$.",
        ),
        (
            "FlashAttention-2",
            {(r, c): (r, c) for r, c in every},
            "Four blocks at once. Each\nwrites its tile of $O$ once.",
        ),
        (
            "With the causal mask",
            {(r, c): (r, c) for r, c in every if c <= r},
            "Tiles above the diagonal\nare never loaded.",
        ),
    )
    for i, (title, cells, remark) in enumerate(panels):
        page.heading(0.7 + 6.5 * i, 0.35, title)
        _grid(page, 0.7 + 6.5 * i, 1.5, cells)
        page.text(0.7 + 6.5 * i, 6.4, remark, fontsize=9)
    return page.figure


def backward_schedules() -> Figure:
    page, seen = Diagram(19.5, 7.3), [(r, c) for r, c in np.ndindex(4, 4) if c <= r]
    by_rows, by_columns = {(r, c): (r, c) for r, c in seen}, {(r, c): (c, r - c) for r, c in seen}
    panels = (
        ("First kernel", by_rows, "$dQ$ adds along a row.\nThree GEMMs a tile."),
        ("Second kernel", by_columns, "$dK$ and $dV$ add down a\ncolumn. Four GEMMs a tile."),
        ("Or one kernel", by_columns, "Five GEMMs a tile. Blocks\nadd to $dQ$ atomically."),
    )
    for i, (title, cells, remark) in enumerate(panels):
        page.heading(0.7 + 6.5 * i, 0.35, title)
        _grid(page, 0.7 + 6.5 * i, 1.5, cells)
        page.text(0.7 + 6.5 * i, 6.4, remark, fontsize=9)
    for row in range(4):
        page.arrow((14.7 + row, 2 + row), (18.3, 2 + row), INK)
    page.text(18.9, 3.5, "$dQ$", ha="center")
    return page.figure


def persistent_schedule() -> Figure:
    page = Diagram(19.5, 6.2)
    page.heading(0.7, 0.35, "Work tiles, in pairs")
    first_steps = {3: (0, 0), 0: (0, 4), 2: (1, 0), 1: (1, 3)}
    _grid(
        page,
        0.7,
        1.5,
        {(r, c): (block, step + r - c) for r, (block, step) in first_steps.items() for c in range(r + 1)},
    )
    for block, rows in enumerate(((3, 0), (2, 1))):
        x, y = 9.0, 2 + 1.6 * block
        page.text(8.7, y + 0.5, f"block {block}", ha="right", fontsize=9)
        for row in rows:
            page.box(x, y, 2 * (row + 1), 1, f"row {row}", tint(COLOURS[block], 0.4))
            x += 2 * (row + 1)
    page.arrow((9, 5.2), (19, 5.2))
    page.text(14, 5.65, "time", ha="center", fontsize=9, color=GREY)
    return page.figure


def fragments() -> Figure:
    page = Diagram(42, 21)
    panels = (
        (
            "Two fragments of scores, as mma leaves them",
            ["s[0][0]  s[0][1]", "s[0][2]  s[0][3]", "s[1][0]  s[1][1]", "s[1][2]  s[1][3]"],
        ),
        ("One fragment of a, as mma wants it", [f"a[{i}]" for i in range(4)]),
    )
    for panel, (title, names) in enumerate(panels):
        left = 2 + 22 * panel
        page.heading(left - 1.5, 0.8, title)
        for row, pair in np.ndindex(16, 8):
            is_mine, in_quad = row % 8 == 1 and pair % 4 == 1, row % 8 == 1
            fill = tint(BLUE, 0.85) if is_mine else tint(BLUE, 0.25) if in_quad else PALE
            page.box(left + 2 * pair + 0.5 * (pair >= 4 and not panel), 3 + row, 2, 1, fill=fill)
        for i, name in enumerate(names):
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
            page.text(left + 3.6 + 8.3 * (i // 2), 5.9 + 8 * (i % 2), name, ha="center", fontsize=8, bbox=backing)
        page.text(left + 8, 20, "16 keys", ha="center", fontsize=9, color=GREY)
        page.text(left - 0.9, 11, "16 queries", rotation=90, ha="center", fontsize=9, color=GREY)
    page.arrow((19.1, 11), (22.2, 11), INK)
    page.text(20.6, 10, "round", ha="center", fontsize=9)
    return page.figure


def _against_peak(panels: dict[str, str], titles: dict[str, str], tensor_cores: bool = True) -> Figure:
    results = Results.of("attention")
    gpu = DATA_SHEETS[gpu_slug(results.record["gpu"])]
    return versions_chart(results, panels, titles, gpu.tensor_tflops if tensor_cores else gpu.tflops)


def float32_versions() -> Figure:
    panels = {"attention/b8h12t1024d64/f32": "GPT-2's shape with no mask, in float32"}
    return _against_peak(panels, TITLES | {"kernellab": "kl.attention"} | PEERS, tensor_cores=False)


def measured_versions() -> Figure:
    panels = {f"attention/{shape}/bf16": title for shape, title in SHAPES.items()}
    titles = TITLES | {"kernellab": "kl.attention, with ping-pong"} | PEERS
    return _against_peak(panels, titles)


def backward_versions() -> Figure:
    panels = {f"attention_bwd/{shape}/bf16": title for shape, title in SHAPES.items()}
    titles = {"kernellab/general": "Two kernels, with mma", "kernellab": "kl.attention_backward"} | PEERS
    return _against_peak(panels, titles)


def variants() -> Figure:
    panels = {
        "attention/b2h32kv8t8192d128_causal/bf16": "Groups of 4, N = 8,192, causal",
        "attention_bwd/b2h32kv8t8192d128_causal/bf16": "Its backward pass",
        "attention/b4h16t4096d256_causal/bf16": "d = 256, N = 4,096, causal",
        "attention/b4h16t8192d128_window1024/bf16": "A window of 1,024, N = 8,192",
    }
    titles = {"kernellab": "kl.attention"} | PEERS | {"torch/flex": "PyTorch, FlexAttention"}
    return _against_peak(panels, titles)


def bands() -> Figure:
    page = Diagram(42, 15)
    panels = (
        ("causal=True", 4, True, None),
        ('causal="lower_right"', 4, "lower_right", None),
        ("causal=True, window=3", 10, True, 3),
    )
    for panel, (title, queries, causal, window) in enumerate(panels):
        left = 2.5 + 14 * panel
        page.heading(left, 0.8, title)
        for (query, key), is_seen in np.ndenumerate(band_of("", queries, 10, causal, window).as_mask(queries, 10)):
            page.box(left + key, 2.5 + query, 1, 1, fill=tint(BLUE, 0.7) if is_seen else PALE)
        page.text(left + 5, 3.5 + queries, "10 keys", ha="center", fontsize=9, color=GREY)
        page.text(left - 0.9, 2.5 + queries / 2, f"{queries} queries", rotation=90, ha="center", fontsize=9, color=GREY)
    return page.figure


def lengths() -> Figure:
    results, figure = Results.of("attention"), new_figure(3.9)
    tokens = [2**power for power in range(8, 16)]
    lines = (
        ("f32", "kernellab/naive", "Three naive kernels", RED, "-"),
        ("f32", "torch/math", "PyTorch, unfused", GREY, "-"),
        ("f32", "kernellab/flash2", "The lab's FlashAttention-2", BLUE, "-"),
        ("f32", "kernellab", "kl.attention", GREEN, (0, (1, 1.5))),
        ("bf16", "kernellab", "kl.attention, bfloat16", GREEN, "-"),
    )
    panels = zip(figure.subplots(1, 2), (results.ms, results.mib), ("Time, in ms", "Peak memory, in MiB"), strict=True)
    for axes, measure, title in panels:
        for dtype, impl, label, colour, style in lines:
            values = [measure(f"attention_length/b1h2t{each}d64/{dtype}", impl) for each in tokens]
            axes.loglog(tokens, values, color=colour, linestyle=style, marker="o", markersize=3, label=label)
        axes.set(title=title, xlabel="Sequence length")
        axes.set_xticks([256, 2048, 32768], ["256", "2,048", "32,768"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.grid(color=PALE)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize=9)
    return figure


def errors() -> Figure:
    rows = Results.of("attention", "errors").record["rows"]
    figure, names = new_figure(2.7), ("out", "dq", "dk", "dv")
    types = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
    for axes, (dtype, title) in zip(figure.subplots(1, 3, sharey=True), types.items(), strict=True):
        for i, (deviation, colour) in enumerate(zip((1, 16, 256), COLOURS, strict=False)):
            chosen = [row for row in rows if (row["dtype"], row["deviation"]) == (dtype, deviation)]
            places = [names.index(row["result"]) + 0.22 * (i - 1) for row in chosen]
            ratios = [row["largest"][0] / row["largest"][1] for row in chosen]
            axes.scatter(places, ratios, 12, colour, alpha=0.7, linewidths=0, label=f"Scores of about ±{deviation}")
        axes.axhline(1, color=INK, linewidth=1, linestyle=(0, (4, 3)))
        axes.set(title=title, ylim=(0, 2.1), xlim=(-0.5, 3.5))
        axes.set_xticks(range(len(names)), names)
    figure.axes[0].set_ylabel("Our error over PyTorch's")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize=9)
    return figure
