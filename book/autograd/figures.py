"""The figures of "Autograd". Those with counts run the simulator."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import kernellab as kl
from kernellab.course import catalog
from kernellab.course.pictures.charts import titles_of, versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, labelled_bars, new_figure
from kernellab.course.results import Results
from kernellab.models.gpt2 import Config
from kernellab.ops import autograd
from kernellab.runtime.kernel import Kernel, Source
from kernellab.tensor.kernels.adam_step import adam_step


def one_call() -> Figure:
    page = Diagram(30, 8.4)
    layers = (
        ("Tensor", "a @ b", "gives the\noperator a name"),
        ("Function", "Matmul.apply", "adds a node\nto the graph"),
        ("Dispatcher", "dispatch", "reads the\ntensors' device"),
    )
    for i, (title, code, job) in enumerate(layers):
        x = 5.6 * i
        page.text(x + 2.2, 3.3, title, ha="center", fontweight="bold")
        page.box(x, 4, 4.4, 1.6, code, tint(BLUE), family="monospace")
        page.text(x + 2.2, 6.7, job, ha="center", fontsize=9, color=GREY)
        page.arrow((x + 4.4, 4.8), (x + 5.6, 4.8))
    rows = (
        ("add", "np.add", "map_binary"),
        ("relu", "np.maximum", "map_unary"),
        ("matmul", "np.matmul", "warp tiling,\nor tensor cores"),
        ("square", "yours", "missing"),
    )
    for column, device in enumerate(("cpu", "cuda")):
        page.text(22.35 + 5.1 * column, 0.3, device, ha="center", fontweight="bold")
    for i, (name, *kernels) in enumerate(rows):
        page.text(17.1, 1.6 + 1.6 * i, name, fontweight="bold")
        for column, kernel in enumerate(kernels):
            fill = tint(GREEN, 0.4) if (name, column) == ("matmul", 1) else "white" if kernel == "missing" else PALE
            page.box(19.8 + 5.1 * column, 0.8 + 1.6 * i, 5.1, 1.6, kernel, fill, color=RED if fill == "white" else INK)
    return page.figure


def counting_down() -> Figure:
    page = Diagram(30, 15)
    edges = {"e": {"b": 1, "d": 1}, "d": {"c": 4}, "c": {"b": 3}, "b": {"a": 2}, "a": {}}
    places = {"a": (0, 1.4), "b": (0, 4), "c": (1.7, 6.6), "d": (1.7, 9.2), "e": (0, 11.8)}
    awaited = {name: sum(name in each for each in edges.values()) for name in edges}
    sums, done = {"e": 1}, list[str]()
    for panel, running in enumerate(edges):
        left = 0.3 + 6 * panel
        page.heading(left, 0.4, f"After {done[-1]}" if done else "At the start")
        for name, (x, y) in places.items():
            fill = PALE if name in done else tint(GREEN, 0.4) if name == running else tint(ORANGE, 0.35)
            state = "done" if name in done else f"awaits {awaited[name]}" if awaited[name] else "ready"
            page.box(left + x, y, 3.2, 1.7, f"{name}: {sums.get(name, '–')}\n{state}", fill)
            for source in edges[name]:
                across = 0.8 if (name, source) == ("e", "b") else 1.6 if source == "a" else 2.45
                has_sent = name in done
                ends = (left + across, y), (left + across, places[source][1] + 1.7)
                page.arrow(*ends, BLUE if has_sent else tint(GREY, 0.6), linewidth=1.8 if has_sent else 1)
        for source, slope in edges[running].items():
            sums[source] = sums.get(source, 0) + slope * sums[running]
            awaited[source] -= 1
        done.append(running)
    page.text(0.3, 14.5, "A blue edge has delivered its gradient.", fontsize=9, color=GREY)
    return page.figure


def _bytes_between_layers(mode: str) -> list[float]:
    """In activations, above what was in use before."""
    pool, readings = kl.cp.get_default_memory_pool(), []

    def read(_: Any, tensor: Any) -> Any:
        readings.append(pool.used_bytes())
        return tensor

    probe: Any = type("Probe", (kl.Function,), {"forward": read, "backward": read})
    x = hidden = kl.Tensor(np.ones((512, 32), np.float32), "cuda")
    weights = [kl.Tensor(np.eye(32, dtype=np.float32), "cuda", True) for _ in range(8)]
    before = pool.used_bytes()
    with kl.no_grad() if mode == "no_grad" else nullcontext():
        for weight in weights:
            hidden = probe.apply((hidden @ weight).relu())
        hidden = hidden.sum()
    if mode != "no_grad":
        hidden.backward(retain_graph=mode == "retained")
    return [(each - before) / x.array.nbytes for each in readings]


def memory() -> Figure:
    axes = (figure := new_figure(3)).add_subplot(ylabel="Memory, in activations", ylim=(0, 11.5))
    lines = {"retained": ("retain_graph=True", ORANGE), "": ("backward()", BLUE), "no_grad": ("no_grad()", GREEN)}
    for mode, (label, colour) in lines.items():
        axes.plot(_bytes_between_layers(mode), "o-", color=colour, markersize=4, label=label)
    axes.axvline(7.5, color=GREY, linewidth=0.8, linestyle=":")
    axes.set_xticks(range(16), [*"12345678", *"87654321"])
    axes.set_xlabel("After this layer's forward pass (left), and before its backward pass (right)")
    axes.legend(loc="upper left")
    return figure


def broadcasting() -> Figure:
    page, colours = Diagram(30, 9.2), [tint(each, 0.35) for each in (BLUE, ORANGE, GREEN, RED)]
    bias, gradient = np.array([5, 6, 7, 8]), np.array([[1, 0, 2, 1], [3, 1, 0, 1], [2, 2, 1, 1]])
    sides = (
        (3, "Forward: one value, three uses", ("b", "as used"), bias, np.tile(bias, (3, 1))),
        (19, "Backward: three gradients, one sum", ("db", "dy"), gradient.sum(0), gradient),
    )
    for left, title, names, vector, matrix in sides:
        page.heading(left - 2.6, 0.4, title)
        for name, y in zip(names, (2.1, 6.7), strict=True):
            page.text(left - 0.4, y, name, ha="right", fontsize=9)
        for col, colour in enumerate(colours):
            x = left + 2 * col
            page.box(x, 1.4, 2, 1.4, str(vector[col]), colour)
            ends = (x + 1, 3), (x + 1, 4.4)
            page.arrow(*(ends if vector is bias else ends[::-1]))
            for row in range(3):
                page.box(x, 4.6 + 1.4 * row, 2, 1.4, str(matrix[row, col]), colour)
        page.text(left + 8.2, 3.7, "copy" if vector is bias else "add", fontsize=9, color=GREY)
    return page.figure


def _count_bars(names: Sequence[str], panels: Mapping[str, Sequence[float]]) -> Figure:
    figure = new_figure(1.6)
    for axes, (title, values) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
        labelled_bars(axes, list(names), list(values), [f"{each:,.0f}" for each in values], [BLUE, BLUE, GREEN])
        axes.set(xlim=(0, 1.25 * max(values)), xticks=[], title=title)
        axes.spines["bottom"].set_visible(False)
    return figure


def column_counts() -> Figure:
    cp, exercise, (rows, cols) = kl.cp, catalog.find("autograd.column_sums"), (1024, 128)
    x, sums = cp.ones((rows, cols), np.float32), cp.empty(cols, np.float32)
    kernels = (Kernel(Source(text), exercise.entry) for text in (exercise.stub, exercise.solution))
    launches = [[kernel.profile(sums, x, rows, cols)] for kernel in kernels]
    top = kl.course_kernel("autograd/06_strip_sums.cu", "strip_sums")["float", "float", "FloatPack<float>"]
    strips = cp.empty((count := autograd.strips(rows), cols), np.float32)
    stages = ((1, count), (strips, x, rows, cols)), ((1, 1), (sums, strips, count, cols))
    launches.append([kl.profile(top, grid, autograd.STRIP_BLOCK, arguments) for grid, arguments in stages])
    counters = {"Sectors loaded": "global_load_sectors", "Busiest warp's requests": "busiest_warp_requests"}
    return _count_bars(
        ["A thread a column", "Sixteen warps", "Two passes"],
        {title: [sum(getattr(one, name) for one in each) for each in launches] for title, name in counters.items()},
    )


def column_versions() -> Figure:
    panels = {f"column_sums/8192x{cols}/f32": f"{cols:,} columns" for cols in (768, 3072)}
    return versions_chart(
        Results.of("autograd"), panels, titles_of([autograd.COLUMN_SUMS]) | {"kernellab": "A cluster for some columns"}
    )


def bias_correction() -> Figure:
    axes = (figure := new_figure(2.7)).add_subplot(
        xscale="log", xlabel="Step", ylabel="Step size / learning rate", ylim=(0, 7)
    )
    t = np.arange(1, 10_001)
    axes.plot(t, (1 - 0.9**t) / np.sqrt(1 - 0.999**t), color=RED, label="Without correction")
    axes.plot(t, np.ones(len(t)), color=BLUE, label="With correction")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend()
    return figure


def one_launch() -> Figure:
    page, colours = Diagram(30, 9.6), [tint(each, 0.35) for each in (BLUE, ORANGE, GREEN, RED)]
    for y, title in ((1.9, "blockIdx.x"), (4.7, "Parameters"), (7.2, "First block"), (8.6, "Elements")):
        page.text(0, y, title, fontsize=9)
    first, left, width, chosen = 0, 4.2, 2.15, 8
    for i, (size, colour) in enumerate(zip((4608, 768, 4096, 1536), colours, strict=True)):
        blocks, x = -(-size // 1024), left + width * first
        for block in range(first, first + blocks):
            weight = "bold" if block == chosen else "normal"
            page.box(left + width * block, 1.2, width, 1.4, str(block), colour, fontweight=weight)
        page.box(x, 4, width * size / 1024, 1.4, fill=colour)
        page.text(x + 0.3, 4.7, f"w{i}", fontsize=9)
        page.box(x, 6.5, width, 1.4, str(first), colour)
        page.box(x, 7.9, width, 1.4, f"{size:,}", colour)
        first += blocks
    x = left + width * chosen
    for y in (1.2, 4):
        page.box(x, y, width, 1.4, fill="none", edge=INK)
    page.arrow((x + width / 2, 2.6), (x + width / 2, 4), INK)
    page.text(x + width / 2, 0.5, "8 − 6 = 2, so it starts at element 2 × 1,024 of w2", ha="center", fontsize=9)
    return page.figure


def adam_counts() -> Figure:
    shapes = Config(vocabulary=64, positions=16, layers=12, heads=2, channels=16).shapes().values()
    parameters = [kl.Tensor(np.ones(shape, np.float32), "cuda") for shape in shapes]
    for parameter in parameters:
        parameter.grad = parameter.clone()
    optimizer = kl.AdamW(parameters)
    moments = [(each.clone().array, each.clone().array) for each in parameters]

    def by_operators() -> None:
        for each, (m, v) in zip(parameters, moments, strict=True):
            adam_step(each.array, m, v, each.grad.array, 1e-3, 1, 0.9, 0.999, 1e-8, 0.01)

    def timeline_of(step: Callable[[], None], *exercises: str) -> Any:
        with kl.using_answers({each: catalog.find(each).solution for each in exercises}), kl.ledger.timeline() as found:
            step()
        return found

    timelines = timeline_of(by_operators), timeline_of(optimizer.step, "autograd.adam"), timeline_of(optimizer.step)
    return _count_bars(
        ["An operator at a time", "A launch a parameter", "Multi-tensor"],
        {
            "Launches": [each.launches for each in timelines],
            "Temporary arrays": [each.allocations for each in timelines],
        },
    )


def adam_versions() -> Figure:
    titles = {
        "kernellab/per_parameter": autograd.ADAM.title,
        "kernellab/per_parameter+graph": "The same, as a graph",
        "kernellab": "Multi-tensor: one launch",
        "kernellab+graph": "The same, as a graph",
        "torch/loop": "PyTorch, a parameter at a time",
        "torch/foreach": "PyTorch, foreach",
        "torch/fused": "PyTorch, fused",
    }
    return versions_chart(Results.of("autograd"), {"adamw/gpt2/f32": ""}, titles)
