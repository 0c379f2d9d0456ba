"""The figures of "Tuning"."""

import json
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from kernellab.bench import sweep as real_shapes
from kernellab.bench.estimates.launches import is_fitted_to
from kernellab.bench.estimates.reporting import REPORT
from kernellab.course.pictures.charts import titles_of, versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, labelled_bars, new_figure
from kernellab.course.results import Results
from kernellab.gpus import H100
from kernellab.ops.tuning import SMS, VERSIONS
from kernellab.topics.tuning.bench import LOADS, WARPS, WAVE_COLS, WAVE_DEPTH, WAVE_TILE_ROWS

_DASHED: dict[str, Any] = {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 1}
_SWEEP_TITLES = {
    "matmul": "Matmul",
    "matmul_decode": "Matmul, decoding",
    "attention": "Attention",
    "attention_bwd": "Attention, backward",
    "attention_decode": "Attention, decoding",
    "conv": "Convolution",
    "conv_transpose": "Transposed convolution",
    "conv_depthwise": "Depthwise convolution",
    "norm": "Layernorm and RMSNorm",
    "softmax": "Softmax",
    "layernorm_bwd": "Layernorm, backward",
    "broadcast_add": "Broadcast addition",
    "broadcast_sum": "Sum over broadcast axes",
}


def waiting() -> Figure:
    page, step, latency = Diagram(100, 40), 4.2, 15.5

    def load(x: float, top: float, number: int) -> None:
        page.box(x, top, step, 4, "load", tint(BLUE, 0.5), fontsize=8)
        page.box(x + step, top + 4.6 + 1.7 * number, latency, 1.4, fill=tint(ORANGE, 0.7))

    page.heading(1, 2, "Use each load before the next: four waits")
    page.box(1, 4.5, 4 * (2 * step + latency), 4)
    for number in range(4):
        x = 1 + number * (2 * step + latency)
        load(x, 4.5, number)
        page.text(x + step + latency / 2, 6.5, "stalled", ha="center", fontsize=9, color=GREY)
        page.box(x + step + latency, 4.5, step, 4, "add", tint(GREEN, 0.5), fontsize=8)

    page.heading(1, 21, "Load all four first: the waits overlap")
    page.box(1, 23.5, 5 * step + latency, 4)
    for number in range(4):
        load(1 + number * step, 23.5, number)
        page.box(1 + (number + 1) * step + latency, 23.5, step, 4, "add", tint(GREEN, 0.5), fontsize=8)
    page.box(60, 28, 8, 1.4, fill=tint(ORANGE, 0.7))
    page.text(69.5, 28.7, "A load in flight", fontsize=9)
    page.arrow((1, 38), (90, 38))
    page.text(91, 38, "Time", fontsize=9)
    return page.figure


def block_order() -> Figure:
    page, cell, side = Diagram(100, 47), 2.6, 12
    for left, title, rows in ((8, "Row by row: 1 + 12 bands", 1), (58, "In groups: 3 + 4 bands", 3)):
        top, cols = 13.5, side // rows
        page.heading(left - 6, 2, title)
        page.text(left - 3.5, top - 2, "a", ha="center", family="monospace")
        page.text(left + side * cell + 2, top - 4, "b", ha="center", family="monospace")
        page.text(left + side * cell + 1, top + side * cell / 2, "out", family="monospace")
        for i in range(side):
            page.box(left - 6, top + i * cell, 5, cell, fill=tint(ORANGE, 0.7) if i < rows else PALE)
            page.box(left + i * cell, top - 6, cell, 5, fill=tint(ORANGE, 0.7) if i < cols else PALE)
            for j in range(side):
                runs = i < rows and j < cols
                label, fill = (str(j * rows + i), tint(BLUE, 0.45)) if runs else ("", PALE)
                page.box(left + j * cell, top + i * cell, cell, cell, label, fill, fontsize=8)
    return page.figure


def _chart(results: Results, x: str, y: str) -> tuple[Figure, Axes]:
    figure = new_figure(3.2)
    return figure, figure.add_subplot(xlabel=f"{x}, on an {results.record['gpu']}", ylabel=y)


def _mark_copy(axes: Axes, gbps: float) -> None:
    axes.axhline(gbps, **_DASHED)
    axes.annotate("a plain copy", (0.01, gbps), (0, 4), ("axes fraction", "data"), "offset points", fontsize=9)


def bytes_in_flight() -> Figure:
    results = Results.of("tuning")
    figure, axes = _chart(results, "Megabytes in flight", "GB/s")
    for loads, colour, marker in zip(LOADS, (ORANGE, BLUE, GREEN), "osD", strict=True):
        megabytes = [SMS * warps * 128 * loads / 1e6 for warps in WARPS]
        rates = [results.gbps(f"partial_sums/{warps}/f32", f"kernellab/loads_{loads}") for warps in WARPS]
        axes.loglog(megabytes, rates, marker=marker, color=colour, linewidth=1, label=f"LOADS = {loads}")
    _mark_copy(axes, results.gbps(f"partial_sums/{WARPS[-1]}/f32", "copy"))
    for axis, ticks in ((axes.xaxis, (0.1, 0.3, 1, 3, 10)), (axes.yaxis, (200, 500, 1000, 2000, 4000))):
        axis.set_ticks(ticks, [f"{each:,}" for each in ticks])
        axis.set_minor_formatter(NullFormatter())
    axes.set_ylim(top=1.2 * axes.get_ylim()[1])
    axes.legend(loc="lower right")
    return figure


def waves() -> Figure:
    results = Results.of("tuning")
    figure, axes = _chart(results, "Blocks", "Microseconds")
    blocks = [rows * WAVE_COLS // 128 for rows in WAVE_TILE_ROWS]
    works = [f"waves/{128 * rows}x{WAVE_COLS}x{WAVE_DEPTH}/f32" for rows in WAVE_TILE_ROWS]
    times = [1000 * results.ms(work, f"kernellab/{VERSIONS[-1].name}") for work in works]
    axes.plot(blocks, times, "o-", color=BLUE, linewidth=1, label="Measured")
    least = min(time / count for time, count in zip(times, blocks, strict=True))
    axes.plot([0, blocks[-1]], [0, least * blocks[-1]], label="If every block went at the best rate", **_DASHED)
    axes.set(xticks=range(0, blocks[-1], SMS), xlim=(0, None), ylim=(0, None))
    axes.grid(axis="x", color=PALE)
    axes.legend(loc="upper left")
    return figure


def working_set() -> Figure:
    results = Results.of("tuning")
    figure, axes = _chart(results, "Megabytes in the array", "GB/s")
    works = [work for work in results.works if work.startswith("reread/")]
    megabytes = [int(work.split("/")[1]) / 1e6 for work in works]
    axes.semilogx(megabytes, [results.gbps(work, "kernellab/reread") for work in works], "o-", color=BLUE, linewidth=1)
    _mark_copy(axes, results.gbps(works[-1], "copy"))
    axes.set_xticks(ticks := (10, 20, 50, 100, 200), map(str, ticks))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    return figure


def measured_versions() -> Figure:
    panels = {
        "gemm/4096x4096x256/f32": "A large output: 4,096 × 4,096, with k = 256",
        "gemm/512x512x1024/f32": "A small output: 512 × 512, with k = 1,024",
    }
    return versions_chart(Results.of("tuning"), panels, titles_of(VERSIONS), H100.tflops)


def stalls() -> Figure:
    reports = Results.of("tuning", "nsight").record["reports"]
    titles = {
        "few_loads": "Sum, 1 load",
        "many_loads": "Sum, 16 loads",
        "small_tile": "Matmul, tile 16",
        "large_tile": "Matmul, tile 128",
    }
    figure = new_figure(3.9)
    for axes, (name, title) in zip(figure.subplots(2, 2).flat, titles.items(), strict=True):
        cycles = reports[name]["stalls"]
        reasons = sorted(cycles, key=cycles.get, reverse=True)[:4]
        values = [cycles[each] for each in reasons]
        names = [each.replace("_", " ").replace("mio", "MIO").replace("lg", "LG") for each in reasons]
        colours = [GREEN if each.endswith("selected") else BLUE for each in reasons]
        labelled_bars(axes, names, values, [f"{each:.1f}" for each in values], colours)
        axes.set(xlim=(0, 1.25 * values[0]), xticks=[], title=title)
        axes.spines["bottom"].set_visible(False)
    figure.supxlabel("A warp's cycles in each state, for each instruction that it issues", fontsize=10)
    return figure


def timeline() -> Figure:
    events = Results.of("tuning", "timeline").record["events"]
    titles = {"waiting": "Reading a result after every step", "queued": "Queueing all four steps, and then reading"}
    figure = new_figure(3.9)
    for axes, (name, title) in zip(figure.subplots(2, sharex=True), titles.items(), strict=True):
        span = [each for each in events if (each["kind"], each["name"]) == ("user_annotation", name)][-1]
        inside = [each for each in events if 0 < each["start"] - span["start"] < span["duration"]]
        calls = {each["correlation"]: each for each in inside if each["kind"].startswith("cuda_")}
        for each in inside:
            start, is_launch = each["start"] - span["start"], "Launch" in each["name"] or each["kind"] == "kernel"
            row = {"kernel": 1, "gpu_memcpy": 2}.get(each["kind"], 0)
            colour = GREEN if "series" in each["name"] else BLUE if is_launch else ORANGE
            axes.barh(row, each["duration"], 0.5, start, color=colour)
            if row == 1 and (call := calls.get(each["correlation"])):
                axes.plot([call["start"] - span["start"], start], [0.25, 0.75], color=GREY, linewidth=0.6)
        axes.set_yticks(range(3), ["Host: CUDA API", "GPU: kernels", "GPU: memory"])
        axes.set(ylim=(2.5, -0.5), title=title)
        axes.tick_params(axis="y", length=0)
    axes.set(xlim=(0, None), xlabel="Microseconds")
    return figure


def estimated_against_measured() -> Figure:
    rows = [each for each in json.loads(REPORT.read_bytes())["launches"] if each["gpu"] == "h100"]
    figure, ends = new_figure(4.6), (3, 1e5)
    axes = figure.subplots()
    for factor, shade in ((2, 0.12), (1.25, 0.25)):
        low, high = ([end * each for end in ends] for each in (1 / factor, factor))
        axes.fill_between(ends, low, high, color=GREY, alpha=shade, linewidth=0)
    for fitted, label, fill, edge in ((True, "Fitted to", "none", ORANGE), (False, "Held out", BLUE, BLUE)):
        chosen = [each for each in rows if is_fitted_to(each["kernel"]) == fitted]
        measured, estimated = ([each[name] for each in chosen] for name in ("measured", "estimated"))
        axes.scatter(measured, estimated, s=16, label=label, facecolors=fill, edgecolors=edge)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, xlabel="Measured on an H100, µs", ylabel="Estimated, µs")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    axes.legend(frameon=False)
    return figure


def sweep() -> Figure:
    parts = real_shapes.recorded()
    rows = [summary for results in parts for summary in real_shapes.summaries(results)]
    figure = new_figure(0.36 * len(rows) + 0.8)
    axes = figure.add_subplot(xlabel=f"Speed-up over PyTorch, on an {parts[0].record['gpu']}")
    for y, row in enumerate(rows):
        spread = [y + 0.5 * (i / len(row.speedups) - 0.5) for i in range(len(row.speedups))]
        axes.scatter(list(row.speedups.values()), spread, 14, BLUE, alpha=0.7, linewidths=0)
        axes.vlines(row.geometric_mean, y - 0.38, y + 0.38, ORANGE, linewidth=2.5)
    axes.axvline(1, **_DASHED)
    labels = [f"{_SWEEP_TITLES.get(row.operation, row.operation)}: {row.geometric_mean:.2f}×" for row in rows]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_xscale("log", base=2)
    axes.set_xlim(left=min(0.5, axes.get_xlim()[0]))
    axes.grid(color=PALE)
    axes.set_axisbelow(True)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    return figure
