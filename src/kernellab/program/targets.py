"""Reads a program to choose its architecture on the simulator, and what it needs of older versions of CUDA."""

import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from kernellab.program.options import Options
from kernellab.program.toolchains import STAND_IN_HEADERS
from kernellab.runtime.source import ptx_arch_for

HOPPER = "90a"
INSTEAD_OF_TEXTURE_REFERENCES = "CUDA 12 removed texture references. Pass the kernel a cudaTextureObject_t instead."
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](.+?)[">]', re.M)
_HOST_USES_HOPPER = re.compile(
    r"cudaLaunchAttributeClusterDimension|cudaFuncAttribute\w*Cluster|cudaOccupancy\w*Cluster"
)
_WITHOUT_SYNC = re.compile(r"\b(__shfl(?:_up|_down|_xor)?|__any|__all|__ballot)\s*\(")
_TEXTURE_REFERENCE = re.compile(r"^[ \t]*(?:static\s+)?texture\s*<", re.M)
_REMOVED_BY_CUDA_13 = re.compile(
    r"cudaThread(Synchronize|Exit)|cudaMem(PrefetchAsync|Advise)|(\.|->)\s*(clockRate|memoryClockRate|deviceOverlap|"
    r"kernelExecTimeoutEnabled|computeMode|singleToDoublePrecisionPerfRatio)"
)
# As nvcc, g++ and clang say that a name is unknown.
_UNKNOWN_IN = (
    r'namespace "{0}" has no member(?: class)? "(\w+)"',
    r"'(\w+)' (?:is not a member of|in namespace) '{0}'",
)
_COMMON_NAME = (
    r"(u?int\d+_t|assert|f?printf|stderr|gettimeofday|mem(?:cpy|set|cmp)|str(?:cmp|len|cpy)|"
    r"(?:FLT|DBL|U?INT)_(?:MAX|MIN|EPSILON))"
)
_INDIRECT_HEADERS = {
    "indirect_thrust.h": [each.format("thrust") for each in _UNKNOWN_IN],
    "indirect_standard.h": [
        *(each.format("std") for each in _UNKNOWN_IN),
        rf"(?:identifier|unknown type name) \W{_COMMON_NAME}\W",
        rf"'{_COMMON_NAME}' (?:was not declared|does not name a type)",
    ],
}
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")


def simulated_arch(options: Options) -> str:
    """Such as "80" or "90a"."""
    text = "\n".join(_texts(options))
    if _HOST_USES_HOPPER.search(text):
        return HOPPER
    return ptx_arch_for(text, [f"-arch={target}" for target in options.targets])


def restored_headers(options: Options, is_for_gpu: bool) -> tuple[tuple[Path, ...], str]:
    """Those that put back what it uses and CUDA has removed, and a warning. The simulator has CUDA 12's own headers."""
    text, folder = _COMMENT.sub("", "\n".join(_texts(options))), STAND_IN_HEADERS / "removed"
    headers: tuple[Path, ...] = (folder / "cuda_12.h",) if is_for_gpu and _REMOVED_BY_CUDA_13.search(text) else ()
    warnings = []
    if found := _WITHOUT_SYNC.search(text):
        headers += (folder / "warp_without_sync.h",)
        warnings += [
            f"GPUs have lacked {found[1]} since sm_70, so it is compiled as {found[1]}_sync(__activemask(), ...)."
        ]
    if not is_for_gpu and _TEXTURE_REFERENCE.search(text):
        headers += (folder / "texture_references.h",)
        warnings += [f"This runs on the simulator, and will not compile for a GPU. {INSTEAD_OF_TEXTURE_REFERENCES}"]
    return headers, "".join(f"kernellab: warning: {each}\n" for each in warnings)


def indirect_headers(log: str) -> dict[Path, str]:
    """Those that may declare what the compiler did not know, each with the first such name."""
    found = {name: re.search("|".join(errors), log) for name, errors in _INDIRECT_HEADERS.items()}
    return {STAND_IN_HEADERS / "removed" / name: each[each.lastindex or 0] for name, each in found.items() if each}


def _texts(options: Options) -> Iterator[str]:
    """Of the program's files, and of the headers that they include from their own folders or from those of -I."""
    folders = [Path(word[2:]) for word in options.preprocessor if word.startswith("-I")]
    folders = [each for each in folders if not (each / "cuda_runtime.h").is_file()]  # a toolkit has every GPU's code
    waiting, seen = list(options.files), set[Path]()
    while waiting:
        if (file := waiting.pop()).resolve() in seen:
            continue
        seen.add(file.resolve())
        yield (text := webencodings.decode(file.read_bytes(), "utf-8")[0])
        for name in _INCLUDE.findall(text):
            waiting += [folder / name for folder in (file.parent, *folders) if (folder / name).is_file()][:1]
