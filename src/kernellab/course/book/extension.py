"""A Sphinx extension, so that the book shows the code that is compiled and the numbers that were recorded.

```{kernel} softmax/01_naive.cu      a file of kernels/, or with :from: and :to: its lines from one text to another
```{drawing} reduction.butterfly     what butterfly() of book/reduction/figures.py draws; a figure's options follow
```{interactive} sectors            a figure with controls; see `interactive`
```{results} softmax                 a table of the works that were timed beside PyTorch; operations may follow
```{cupy-subset}                     the names that the simulator's cp has
{measured}`softmax gbps WORK IMPL`   a number; see `measured`
"""

import gc
import re
import textwrap
from functools import partial
from typing import Any, ClassVar

import nbclient
from docutils import nodes
from docutils.parsers.rst.directives import unchanged_required
from jupyter_cache.executors import utils as execution
from jupyter_client.manager import KernelManager
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective, SphinxRole
from traitlets.config import Config

from kernellab.course import regions
from kernellab.course.book import drawings, executed, interactive, links, search
from kernellab.course.results import Results
from kernellab.errors import FormatError, UnrecordedError
from kernellab.paths import KERNELS
from kernellab.runtime import simcupy
from kernellab.runtime.simcupy import arrays


def measured(query: str) -> str:
    """A topic, then `ms|us|gbps|tflops|mib|of_copy WORK IMPL`, `us_each WORK IMPL COUNT`,
    `speedup WORK IMPL OTHER`, `gpu|date|versions`, or `recorded FILE KEY FORMAT` for another file of its results.
    """
    topic, *words = query.split()
    if len(words) == 4 and words[0] == "recorded":
        return format(Results.of(topic, words[1]).record[words[2]], words[3])
    results = Results.of(topic)
    match words:
        case ["gpu" | "date" as field]:
            return str(results.record[field])
        case ["versions"]:
            return ", ".join(f"{name} {version}" for name, version in results.record["versions"].items())
        case ["ms", work, impl]:
            return f"{_three_digits(results.ms(work, impl))} ms"
        case ["us", work, impl]:
            return f"{_three_digits(1000 * results.ms(work, impl))} µs"
        case ["us_each", work, impl, count]:
            two_digits = float(f"{1000 * results.ms(work, impl) / int(count):.2g}")
            return f"{two_digits:,g} µs"
        case ["gbps", work, impl]:
            return f"{_three_digits(results.gbps(work, impl))} GB/s"
        case ["tflops", work, impl]:
            return f"{_three_digits(results.tflops(work, impl))} TFLOP/s"
        case ["mib", work, impl]:
            return f"{_three_digits(results.mib(work, impl))} MiB"
        case ["of_copy", work, impl]:
            return f"{results.speedup(work, impl, 'copy'):.1%}"
        case ["speedup", work, impl, other]:
            return f"{_three_digits(results.speedup(work, impl, other))}×"
    raise FormatError(f"Cannot read {{measured}}`{query}`. {measured.__doc__}")


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


class Measured(SphinxRole):
    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        unbroken = re.sub(r"(?<=\d) (?=[mµ]s|GB/s|TFLOP/s|MiB)", "\N{NO-BREAK SPACE}", measured(self.text))
        return [nodes.Text(unbroken)], []


class KernelFile(SphinxDirective):
    required_arguments = 1
    option_spec: ClassVar[dict[str, Any]] = {"from": unchanged_required, "to": unchanged_required}

    def run(self) -> list[nodes.Node]:
        name = self.arguments[0]
        code = regions.solution((KERNELS / name).read_text(encoding="utf-8"))
        caption = nodes.caption("", "", nodes.literal(text=f"kernels/{name}"))
        if self.options:
            code = excerpt(code, self.options.get("from", ""), self.options.get("to"))
            caption.insert(0, nodes.Text("From "))
        listing = nodes.literal_block(code, code, language="cuda")
        return [nodes.container("", caption, listing, literal_block=True, classes=["literal-block-wrapper"])]


def excerpt(code: str, first: str, last: str | None) -> str:
    """From the first line that has `first`, to the next that has `last` and on to the end of any block opened since."""
    lines = code.splitlines()
    try:
        start = next(i for i, line in enumerate(lines) if first in line)
        end = len(lines) if last is None else next(i + 1 for i in range(start, len(lines)) if last in lines[i])
    except StopIteration:
        raise FormatError(f"No lines run from {first!r} to {last!r} in the file that begins {lines[0]!r}.") from None
    while end < len(lines) and sum(line.count("{") - line.count("}") for line in lines[start:end]) > 0:
        end += 1
    return textwrap.dedent("\n".join(lines[start:end]))


class ResultsTable(SphinxDirective):
    required_arguments, optional_arguments = 1, 8

    def run(self) -> list[nodes.Node]:
        topic, *operations = self.arguments
        try:
            results = Results.of(topic)
        except UnrecordedError:
            return drawings.not_yet_timed(self, topic)
        works = {
            work: times
            for work in results.works
            if "kernellab" in (times := results.times(work)) and any(impl.startswith("torch/") for impl in times)
            if not operations or work.partition("/")[0] in operations
        }
        about = [results.record["works"][work] for work in works]
        rate = (
            "tflops"
            if all("flops" in each for each in about)
            else "gbps"
            if all(each["bytes"] for each in about)
            else "ms"
        )

        def queries(work: str) -> dict[str, str]:
            return {
                "Ours": f"{rate} {work} kernellab",
                **({"Of a copy": f"of_copy {work} kernellab"} if rate == "gbps" else {}),
                "PyTorch": f"{rate} {work} {'torch/eager' if 'torch/eager' in works[work] else 'torch'}",
                **({"Compiled": f"{rate} {work} torch/compile"} if "torch/compile" in works[work] else {}),
                "Speed-up": f"speedup {work} kernellab torch",
            }

        columns = max((list(queries(work)) for work in works), key=len)
        unit = {"tflops": " (TFLOP/s)", "gbps": " (GB/s)", "ms": ""}[rate]  # a time keeps its unit in the cell
        headings = [title + unit if title in ("Ours", "PyTorch", "Compiled") else title for title in columns]
        rows = [f"| Work, on the {results.gpu} | {' | '.join(headings)} |", "| --- |" + " ---: |" * len(columns)]
        for work in works:
            cells = {title: measured(f"{topic} {query}") for title, query in queries(work).items()}
            rows.append(f"| `{work}` | {' | '.join(cells.get(title, '–') for title in columns)} |")
        table = self.parse_text_to_nodes(re.sub(" GB/s| TFLOP/s", "", "\n".join(rows)))
        return [nodes.container("", *table, classes=["results"])]


class CupySubset(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        groups = {"cp": simcupy.__all__, "An array's methods, beside operators and indexing": list(arrays.METHODS)}
        groups |= {f"cp.{name}": dir(getattr(simcupy, name)) for name in ("random", "testing", "cuda")}
        groups["cupyx"] = dir(simcupy.cupyx)
        listed = {title: [f"`{name}`" for name in sorted(names) if name[0] != "_"] for title, names in groups.items()}
        return self.parse_text_to_nodes(
            "\n".join(f"- **{title}:** {', '.join(names)}" for title, names in listed.items())
        )


def _highlight_magic_cells(_: Sphinx, document: nodes.document) -> None:
    for block in document.findall(nodes.literal_block):
        for magic, language in (("%%cuda", "cuda"), ("%%answer", "python")):
            if block.astext().startswith(magic):
                block["language"], block["linenos"] = language, True  # messages name their lines


def _drop_thebe(_app: Sphinx, _page: str, _template: str, context: dict[str, Any], _tree: Any) -> None:
    """Jupyter Book adds this live-code widget twice, which is a script error. We do not use it."""
    context["script_files"][:] = [
        script for script in context["script_files"] if "thebe" not in repr(vars(script)).lower()
    ]


def _configure_kernels() -> None:
    """MyST-NB has no setting that reaches a kernel's manager, or its command line."""
    config = Config()
    if hasattr(KernelManager, "transport_encryption"):  # Colab's jupyter_client is older
        config.KernelManager.transport_encryption = "auto"  # or it would talk over plain TCP
    arguments = [
        "--HistoryManager.enabled=False",
        "--IPKernelApp.exec_lines=__import__('gc').freeze()",  # or each collection would walk through all of IPython
    ]
    execution.executenb = partial(nbclient.execute, config=config, extra_arguments=arguments)


def setup(app: Sphinx) -> dict[str, Any]:
    gc.set_threshold(100_000)  # figures and pages are millions of small objects, and most of them stay alive
    _configure_kernels()
    app.add_role("measured", Measured())
    app.add_directive("kernel", KernelFile)
    app.add_directive("drawing", drawings.Drawing)
    app.add_directive("interactive", interactive.Interactive)
    app.add_directive("results", ResultsTable)
    app.add_directive("cupy-subset", CupySubset)
    app.connect("source-read", links.add_lab_links)
    app.connect("source-read", links.add_clone_command)
    app.connect("source-read", executed.use_saved_outputs)
    app.connect("source-read", executed.skip_without_triton)
    app.connect("doctree-read", _highlight_magic_cells)
    app.connect("html-page-context", interactive.add_scripts)
    app.connect("html-page-context", search.add_scripts)
    app.connect("html-page-context", _drop_thebe, priority=900)
    return {"parallel_read_safe": True}
