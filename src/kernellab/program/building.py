"""Builds a program, unless the cache has one that was built from the same files."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs
import webencodings

from kernellab.errors import CompileError
from kernellab.files import replacing
from kernellab.program import packages, stubs
from kernellab.program.api import FUNCTIONS
from kernellab.program.libraries import nvidia_libraries
from kernellab.program.options import Options, suffix_of
from kernellab.program.targets import INSTEAD_OF_TEXTURE_REFERENCES, indirect_headers, restored_headers, simulated_arch
from kernellab.program.toolchains import PROFILING_STAND_INS, STAND_IN_HEADERS, Toolchain, run_tool, uses_another_file

_CACHE_FORMAT = 2
_KEPT_BUILDS, _KEPT_SECONDS = 40, 24 * 3600  # beyond the newest so many, those that are older than this are deleted
_SHOWN_LINES = 40
_OF_NVIDIA = re.compile(r"(__)?cu(da|blas|dnn|fft|rand|sparse|solver|tensor)?[A-Z]\w*|(nccl|npp|nvrtc|nvml|nvtx)\w+")
_CLOCKS = re.compile(r"clock|clock_gettime|gettimeofday|omp_get_wtime|_ZNSt.*clock3now.*")
_OF_A_WRAPPER = re.compile(r'from file\d+\.\w+:\d[:,]$|compilation of "file\d+\.cu"')
_NEEDS_RDC = re.compile(r"Unresolved extern function|is treated as a static definition")
_CALLS_FROM_A_KERNEL = re.compile(
    r"separate compilation mode|requires -fgpu-rdc|Unresolved extern function '(__)?cuda[A-Z]"
)
_WAITS_IN_A_KERNEL = r"cudaDeviceSynchronize.* from a __(?:global|device)__|call to 'cudaDeviceSynchronize'"
_WAIT_HEADER = STAND_IN_HEADERS / "removed" / "wait_in_kernel.h"
_INSTEAD_OF_WAITING = (
    "Since CUDA 12, a kernel cannot wait for its children. Put what follows the wait into a kernel of its own, and "
    "launch that into the stream cudaStreamTailLaunch."
)
_CELL_MAGIC = re.compile(r"\A(\s*)%%.*")
_ADVICE = {
    r"helper_\w+\.h": "That is a header of NVIDIA's samples. Name their folder Common with -I.",
    r"\b(cublas[A-Z]\w*|CUBLAS\w*)\W* (?:is undefined|was not declared)|identifier '(cublas\w*)|(cublas\.h)": (
        "The simulator does not support {}. Of cuBLAS, it has GEMM, GEMV, axpy, dot, scal, nrm2, asum and copy."
    ),
    r"((?:cudnn|cufft|cusparse|cusolver|nccl|npp)\w*\.h)": "The simulator does not support the library of {}.",
    r"reference to __global__ function": "Only nvcc and the newest versions of clang compile a launch from a kernel.",
    _WAITS_IN_A_KERNEL: _INSTEAD_OF_WAITING,
    r"\btexture is not a template": INSTEAD_OF_TEXTURE_REFERENCES,
    r"undefined reference to `main'": "It has no main. To run a kernel alone, put it in a %%cuda cell of a notebook.",
    r"[Uu]ndefined (reference|symbols)|Unresolved extern": "If another file defines that, name it too.",
    r"requires \.target sm_90|\.target 'sm_8": "If the program is for Hopper, add -arch=sm_90a.",
    r"requires \.target sm_1|\.target 'sm_9|not supported for this GPU": (
        "The simulator runs the instructions of sm_90a and older, and this needs a newer GPU."
    ),
}


@dataclass(frozen=True)
class Built:
    executable: Path
    name: str  # its argv[0]
    refused: Sequence[str]  # the functions that it may call and the simulator lacks, in the order of their stubs
    reads_a_clock: bool
    arch: int  # the compute capability that the simulator reports, such as 80


def build(options: Options, toolchain: Toolchain) -> Built:
    """Prints the compiler's warnings, when it runs."""
    sources = {} if toolchain.is_for_gpu else stubs.runtime_sources()
    index = _cache() / f"{_digest(options, toolchain.identity, sources)}.json"
    record = _if_current(index)
    if record is None:
        _delete_old_builds()
        folder = Path(tempfile.mkdtemp(prefix="build-", dir=_cache()))
        began = time.time_ns()
        try:
            record = _build_in(folder, options, toolchain)
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, CompileError):
                raise CompileError(f"The program did not compile.\n{_explained(str(error), toolchain)}") from None
            raise
        if all(stamp and stamp[0] < began for stamp in record["read"].values()):  # nothing was saved meanwhile
            with replacing(index) as partial:
                partial.write_text(json.dumps(record))
    executable = _cache() / record["folder"] / "program"
    executable.parent.touch()
    name = str(options.files[0].with_suffix(""))
    return Built(executable, name, record["refused"], record["reads_a_clock"], record["arch"])


def _cache() -> Path:
    (folder := platformdirs.user_cache_path("kernellab") / "programs").mkdir(parents=True, exist_ok=True)
    return folder


def _digest(*inputs: object) -> str:
    return hashlib.sha256(repr((_CACHE_FORMAT, inputs)).encode()).hexdigest()[:32]


def _stamp(path: str) -> list[int]:
    """Unlike the time of modification, the time of change moves even when a file is restored from a copy."""
    with contextlib.suppress(OSError):
        status = Path(path).stat()
        return [status.st_ctime_ns, status.st_size, status.st_ino]
    return []


def _if_current(index: Path) -> dict | None:
    with contextlib.suppress(OSError, ValueError, KeyError):
        record = json.loads(index.read_bytes())
        is_whole = (_cache() / record["folder"] / "program").is_file()
        if is_whole and all(_stamp(path) == stamp for path, stamp in record["read"].items()):
            return record
    return None


def _delete_old_builds() -> None:
    with contextlib.suppress(OSError):  # another process may be doing the same
        for path in sorted(_cache().iterdir(), key=lambda each: -each.stat().st_mtime)[2 * _KEPT_BUILDS :]:
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _build_in(folder: Path, options: Options, toolchain: Toolchain) -> dict:
    restored, warnings = restored_headers(options, toolchain.is_for_gpu)
    options = replace(options, arch=simulated_arch(options), restored=restored)
    objects = [folder / f"file{number}.o" for number in range(len(options.files))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runtime = None if toolchain.is_for_gpu else pool.submit(_runtime_object, toolchain)
        warnings = (warnings + _compile_all(pool, toolchain, options, objects)).strip()
    if warnings:
        print(_shortened(warnings), file=sys.stderr, flush=True)
    needed = _undefined_in(objects)
    flags: list[str | Path] = [
        *options.linker,
        *(["-fopenmp"] if any(re.match("G?OMP_|omp_", each) for each in needed) else []),
    ]
    refused = []
    if runtime:
        supported = {*stubs.IN_CPP, *(function.name for function in FUNCTIONS)}
        relocatable = sorted(name for name in needed if name.startswith("__cudaRegisterLinkedBinary"))
        refused = sorted(name for name in needed - supported - set(relocatable) if _OF_NVIDIA.fullmatch(name))
        objects.append(runtime.result())
        if refused or relocatable:
            (folder / "stubs.cpp").write_text(f"{stubs.refusals(refused)}\n{stubs.registrations(relocatable)}")
            flags = ["-std=c++17", folder / "stubs.cpp", *flags]
    else:
        flags += nvidia_libraries(needed)
    toolchain.link(objects, flags, folder / "program")
    read = {path for listing in folder.glob("*.d") for path in _dependencies_in(listing)}
    read = {path for path in read if not path.startswith(str(folder))}
    return {
        "folder": folder.name,
        "refused": refused,
        "arch": int(options.arch.removesuffix("a")),
        "reads_a_clock": any(map(_CLOCKS.fullmatch, needed)),
        "read": {path: _stamp(path) for path in {*read, *map(str, options.files)}},
    }


def _compile_all(pool: Executor, toolchain: Toolchain, options: Options, objects: Sequence[Path]) -> str:
    """Starts again if the files turn out to need -rdc, a wait in a kernel, or headers that they do not include."""
    jobs = [
        pool.submit(_compile, toolchain, file, options, to) for file, to in zip(options.files, objects, strict=True)
    ]
    logs = [str(job.exception() or job.result()) for job in jobs]
    if (
        not toolchain.is_for_gpu
        and _WAIT_HEADER not in options.restored
        and re.search(_WAITS_IN_A_KERNEL, "".join(logs))
    ):
        options = replace(options, restored=(*options.restored, _WAIT_HEADER), relocatable=True)
        warning = (
            f"kernellab: warning: This runs on the simulator, and will not compile for a GPU. {_INSTEAD_OF_WAITING}"
        )
        return f"{warning}\n{_compile_all(pool, toolchain, options, objects)}"
    errors = "".join(str(job.exception() or "") for job in jobs)
    if missing := {header: name for header, name in indirect_headers(errors).items() if header not in options.restored}:
        warning = (
            f"kernellab: warning: The program uses {' and '.join(missing.values())} without including the header, "
            "which some compilers and older toolkits allow. It is compiled with the commonest headers added."
        )
        options = replace(options, restored=(*options.restored, *missing))
        return f"{warning}\n{_compile_all(pool, toolchain, options, objects)}"
    if not options.relocatable and _needs_rdc(options, "".join(logs), objects):
        return _compile_all(pool, toolchain, replace(options, relocatable=True), objects)
    return "".join(job.result() for job in jobs)


def _needs_rdc(options: Options, log: str, objects: Sequence[Path]) -> bool:
    if _CALLS_FROM_A_KERNEL.search(log):
        return True
    if sum(suffix_of(file) == ".cu" for file in options.files) < 2:
        return False
    return bool(_NEEDS_RDC.search(log)) or any(uses_another_file(_ptx_in(each)) for each in objects if each.is_file())


def _ptx_in(object_file: Path) -> str:
    """Empty if it has none that is uncompressed, as those for a GPU have not."""
    found = re.search(rb"\.version \d[^\0]*", object_file.read_bytes())
    return found[0].decode(errors="replace") if found else ""


def _compile(toolchain: Toolchain, file: Path, options: Options, output: Path) -> str:
    """The headers of cuRAND, and of cuBLAS and NVTX for a GPU, are looked for only if the compiler misses them."""
    flags: list[str] = []
    text, encoding = webencodings.decode(file.read_bytes(), "utf-8")
    # No compiler here reads what Windows saves as "Unicode", or the %%writefile of a file that was a notebook's cell.
    if encoding.name != "utf-8" or _CELL_MAGIC.match(text):
        copy = output.with_name(f"{output.stem}-utf8{file.suffix}")
        copy.write_bytes(os.fsencode(f'#line 1 "{file}"\n') + _CELL_MAGIC.sub(r"\1", text).encode())
        file, flags = copy, [f"-I{file.parent}"]
    while True:
        try:
            return toolchain.compile(file, options, flags, output)
        except CompileError as error:
            missing = re.search(r"(\w+)\.h(?:: No such file|' file not found)", str(error))
            more = [each for each in _flags_to_find(missing[1], toolchain) if each not in flags] if missing else []
            if not more:
                raise
            flags += more


def _flags_to_find(header: str, toolchain: Toolchain) -> Sequence[str]:
    if not toolchain.is_for_gpu:
        return [f"-I{packages.installed('curand') / 'curand' / 'include'}"] if header.startswith("curand") else []
    if header.startswith(("nvToolsExt", "cuda_profiler_api")):
        return PROFILING_STAND_INS
    from cuda import pathfinder

    folder = header.startswith(("curand", "cublas")) and pathfinder.find_nvidia_header_directory(header[:6])
    return [f"-I{folder}"] if folder else []


def _runtime_object(toolchain: Toolchain) -> Path:
    sources, headers = stubs.runtime_sources(), toolchain.runtime_headers()
    path = _cache() / f"runtime-{_digest(toolchain.identity, sources)}.o"
    if not path.is_file():
        with tempfile.TemporaryDirectory() as folder, replacing(path) as partial:
            for name, text in sources.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            files = [Path(folder, name) for name in sources]
            run_tool(
                [
                    toolchain.host_compiler,
                    "-std=c++17",
                    "-w",
                    "-fPIC",
                    *headers,
                    "-r",
                    "-nostdlib",
                    *files,
                    "-o",
                    partial,
                ]
            )
    path.touch()
    return path


def _undefined_in(objects: Sequence[Path]) -> set[str]:
    symbols = re.findall(r"^(\S+) (\w) ", run_tool(["nm", "-P", "-g", *objects]), re.M)
    undefined = {name for name, kind in symbols if kind == "U"} - {name for name, kind in symbols if kind != "U"}
    return {name[1:] if sys.platform == "darwin" else name for name in undefined}


def _dependencies_in(listing: Path) -> list[str]:
    """It is a rule for make, in which a backslash guards a space."""
    _, _, words = os.fsdecode(listing.read_bytes()).partition(": ")
    names = re.findall(r"(?:\\.|[^\s\\])+", words)
    return [str(listing.parent / re.sub(r"\\(.)|\$(\$)", r"\1\2", name)) for name in names]


def _shortened(log: str) -> str:
    """Without the lines that speak of the wrapper which includes the user's file."""
    lines = [line for line in log.replace(f"{Path.cwd()}/", "").split("\n") if not _OF_A_WRAPPER.search(line)]
    more = [f"... and {len(lines) - _SHOWN_LINES:,} more lines."] if len(lines) > _SHOWN_LINES else []
    return "\n".join([*(line[:500] for line in lines[:_SHOWN_LINES]), *more])


def _explained(log: str, toolchain: Toolchain) -> str:
    """The compiler's own words, and advice on its first error."""
    first = next((line for line in log.split("\n") if re.search(r"error|fatal|undefined ref", line, re.I)), "")
    for cause, advice in _ADVICE.items():
        if (found := re.search(cause, first)) and not (toolchain.is_for_gpu and "simulator" in advice):
            return f"{_shortened(log)}\n{advice.format(next(filter(None, found.groups()), ''))}"
    return _shortened(log)
