"""The figures of "Triton"."""

from matplotlib.figure import Figure

from kernellab.bench.runner import gpu_slug
from kernellab.course.pictures.charts import versions_chart
from kernellab.course.pictures.diagram import Diagram, tint
from kernellab.course.pictures.style import BLUE, GREEN, GREY, ORANGE, PALE, RED
from kernellab.course.results import Results
from kernellab.gpus import DATA_SHEETS

_TITLES = {
    "triton": "Triton, the lab's",
    "triton/tuned": "Triton, tuned",
    "triton/tma": "Triton, with TMA",
    "triton/grouped": "Triton, TMA and grouped",
    "kernellab": "Our CUDA",
}


def programs() -> Figure:
    page, n, block, left, size = Diagram(30, 9.4), 10, 4, 5.2, 2
    for y, label in ((2.2, "offsets"), (4, "offsets < n"), (7.7, "gate")):
        page.text(0, y, label, family="monospace")
    for offset in range(3 * block):
        program, x, inside = offset // block, left + size * offset, offset < n
        colour = (BLUE, ORANGE, GREEN)[program]
        if offset % block == 0:
            page.text(x + size * block / 2, 0.6, f"program {program}", ha="center", fontweight="bold")
        page.box(x, 1.4, size, 1.6, str(offset), tint(colour, 0.4), fontsize=10)
        page.box(x, 3.2, size, 1.6, str(inside), PALE if inside else tint(RED, 0.35), fontsize=10)
        if inside:
            page.arrow((x + size / 2, 4.9), (x + size / 2, 6.8))
            page.box(x, 6.9, size, 1.6, f"[{offset}]", tint(colour, 0.4), fontsize=10)
    page.text(left + size * (n + 1), 7.7, "never read", ha="center", color=RED)
    return page.figure


def orders() -> Figure:
    page, side, at_once, size = Diagram(30, 16.4), 8, 16, 1.4
    for left, title, group in ((0.2, "Row after row", 1), (16.2, "In groups of four rows", 4)):
        tiles = sorted(
            ((i, j) for i in range(side) for j in range(side)), key=lambda at: (at[0] // group, at[1], at[0])
        )
        rows, cols = ({tile[axis] for tile in tiles[:at_once]} for axis in (0, 1))
        x, y = left + 1.9, 3.4
        page.heading(left, 0.5, title)
        for place in range(side):
            page.box(left, y + size * place, size, size, "A", tint(ORANGE, 0.7) if place in rows else PALE)
            page.box(x + size * place, 1.5, size, size, "B", tint(ORANGE, 0.7) if place in cols else PALE)
        for program, (row, col) in enumerate(tiles):
            fill = tint(BLUE, 0.45) if program < at_once else tint(GREY, 0.15)
            page.box(x + size * col, y + size * row, size, size, str(program), fill)
        page.text(left, 15.6, f"{len(rows)} rows of A + {len(cols)} columns of B = {len(rows) + len(cols)}")
    return page.figure


def _chart(titles: dict[str, str], peak_tflops: float | None = None) -> Figure:
    results = Results.of("triton")
    panels = {work: titles[name] for work in results.works if (name := work.partition("/")[0]) in titles}
    return versions_chart(results, panels, _TITLES, peak_tflops)


def memory_bound() -> Figure:
    return _chart(
        {
            "add": "Add, 2²⁶ floats",
            "softmax": "Softmax, 32,768 rows of 4,096",
            "rms_norm": "RMSNorm, the same in float16",
            "rms_norm_bwd": "RMSNorm, backward, in float32",
            "cross_entropy": "Cross-entropy, 4,096 rows of 50,257",
        }
    )


def compute_bound() -> Figure:
    titles = {"matmul": "Matmul, 8,192 on each side", "attention": "Causal attention, 32 heads of 4,096 × 64"}
    return _chart(titles, DATA_SHEETS[gpu_slug(Results.of("triton").record["gpu"])].tensor_tflops)
