"""The figures of "Tensor cores"."""

import numpy as np
from matplotlib.figure import Figure

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import titles_of, versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, INK, ORANGE, RED
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS
from kernellab.ops.tensor_cores import LAB_VERSIONS, work_name

SHOWN_LANE, SHOWN_CHUNK = 6, 2


def fragments() -> Figure:
    page, size, top = Diagram(30, 15.6), 0.84, 1.3
    for left, title, cols in ((0.1, "a, 16 × 16", 16), (15.0, "b, 16 × 8", 8), (23.1, "accumulator, 16 × 8", 8)):
        page.heading(left, 0.5, title)
        is_b, is_sums = title.startswith("b"), title.startswith("acc")
        for row, col in np.ndindex(16, cols):
            group, along = (col, row) if is_b else (row, col)
            lane, square = 4 * (group % 8) + along % 8 // 2, row // 8 + 2 * (col // 8)
            if lane == SHOWN_LANE:
                label, fill = f"[{2 * square + col % 2 if is_sums else square}]", tint(ORANGE, 0.8)
            else:
                label, fill = str(lane), tint(BLUE, 0.3 if (group + along // 2) % 2 else 0.13)
            page.box(left + size * col, top + size * row, size, size, label, fill, fontsize=7)
        for down, across in np.ndindex(2, cols // 8):
            page.box(left + 8 * size * across, top + 8 * size * down, 8 * size, 8 * size, fill="none", edge=INK)
    for x, sign in ((14.27, "×"), (22.4, "→")):
        page.text(x, top + 8 * size, sign, ha="center", fontsize=13)
    return page.figure


def swizzle() -> Figure:
    page, width, height, top = Diagram(30, 12), 1.55, 1.0, 2.4
    for left, title, swizzled in ((2.0, "Plain", False), (17.4, "Swizzled", True)):
        page.heading(left - 1.9, 0.5, title)
        page.text(left - 0.2, top - 0.5, "banks", ha="right", fontsize=8, color=GREY)
        for i in range(8):
            page.text(left + width * (i + 0.5), top - 0.5, f"{4 * i}–{4 * i + 3}", ha="center", fontsize=7, color=GREY)
            page.text(left - 0.2, top + height * (i + 0.5), f"row {i}", ha="right", fontsize=8, color=GREY)
        for row, place in np.ndindex(8, 8):
            chunk = place ^ row if swizzled else place
            fill = tint(GREEN if swizzled else RED, 0.6) if chunk == SHOWN_CHUNK else tint(GREY, 0.17)
            page.box(left + width * place, top + height * row, width, height, str(chunk), fill)
        cost = "one wavefront" if swizzled else "eight wavefronts"
        page.text(left, top + 8 * height + 0.8, f"Reading the square takes {cost}.", fontsize=9)
    return page.figure


def pipeline() -> Figure:
    page, left, copying, multiplying, steps = Diagram(30, 10.6), 4.4, 3.2, 1.9, 5
    for top, title, stages in ((0.5, "One stage", 1), (5.0, "Three stages", 3)):
        page.heading(0, top, title)
        for stage in range(stages):
            page.text(0, top + 1.3 + 1.05 * stage, f"copy to stage {stage}", fontsize=9)
        cores = top + 0.95 + 1.05 * stages
        page.text(0, cores + 0.5, "multiply", fontsize=9)
        finished = [left] * stages  # when each stage was last free
        for step in range(steps if stages == 1 else 11):
            start = left + copying if step == stages - 1 > 0 else finished[step]
            begins = max(start + copying, finished[-1])
            finished.append(begins + multiplying)
            page.box(start, top + 0.8 + 1.05 * (step % stages), copying, 1, str(step), tint(ORANGE, 0.5))
            page.box(begins, cores, multiplying, 1, str(step), tint(BLUE, 0.5))
    return page.figure


def measured_versions() -> Figure:
    panels = {
        work_name("nn", 4096, 4096, 4096): "4,096 × 4,096 times 4,096 × 4,096",
        work_name("nn", 8192, 3072, 768): "8,192 × 768 times 768 × 3,072",
    }
    titles = titles_of(LAB_VERSIONS) | {"kernellab/general": "Any shape", "kernellab": "kl.matmul, for Hopper"}
    results = Results.of("tensor_cores")
    return versions_chart(results, panels, titles, DATA_SHEETS[gpu_slug(results.record["gpu"])].tensor_tflops)
