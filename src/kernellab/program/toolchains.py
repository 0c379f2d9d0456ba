"""The compilers that build a whole program: nvcc for a GPU, and nvcc or clang for the simulator."""

import importlib.metadata
import os
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from kernellab.errors import CompileError, SetupError
from kernellab.program import packages
from kernellab.program.options import Options, suffix_of
from kernellab.runtime import clang
from kernellab.runtime.profiling.resources import TARGET, Resources
from kernellab.sim.calls import RUNTIME_FUNCTIONS

STAND_IN_HEADERS = Path(__file__).with_name("include")
# They come after a toolkit's own, if it has them. Without the definition, CUB would use more of NVTX than ours has.
PROFILING_STAND_INS = (f"-idirafter{STAND_IN_HEADERS / 'profiling'}", "-DCCCL_DISABLE_NVTX")
_STAND_INS = (f"-I{STAND_IN_HEADERS}", f"-I{STAND_IN_HEADERS / 'profiling'}", "-DCCCL_DISABLE_NVTX")
_ARITHMETIC_IN_CLANG = {"--fmad=false": "-ffp-contract=off", "--ftz=true": "-fgpu-flush-denormals-to-zero"}
_OLDEST_NVCC = 12
_FAT_BINARY_MAGIC = 0xBA55ED50
Words = Sequence[str | Path]


def run_tool(command: Words, folder: Path | None = None) -> str:
    """Gives what it printed, which is also the message if it fails."""
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, cwd=folder
    )
    if done.returncode:
        raise CompileError(done.stdout.decode(errors="replace").rstrip() or f"{command[0]} failed, and said nothing.")
    return done.stdout.decode(errors="replace")


class Toolchain(ABC):
    identity: tuple[str, ...]  # differs whenever the same files would give another program
    host_compiler: str
    is_for_gpu = False

    @abstractmethod
    def compile(self, file: Path, options: Options, flags: Words, output: Path) -> str:
        """Makes an object file, and lists what it read in a file beside it that ends in .d. Gives the warnings."""

    def link(self, objects: Sequence[Path], flags: Words, output: Path) -> None:
        fixed = [] if sys.platform == "darwin" else ["-no-pie"]  # so that a return address gives its line
        run_tool([self.host_compiler, *objects, *fixed, "-pthread", *flags, "-o", output])

    @abstractmethod
    def runtime_headers(self) -> list[str]:
        """The -I options of the CUDA runtime that we stand in for."""

    def resources_of(self, ptx: str, symbol: str) -> Resources | None:
        return None


class Nvcc(Toolchain):
    """For the simulator, it reads CUDA 12's headers. Books and posts use much that CUDA 13 has removed from its own."""

    def __init__(self, arch: int = 0) -> None:
        """`arch` is a GPU's compute capability, or 0 for the simulator."""
        if not (host_compiler := shutil.which("g++")):
            raise SetupError("A whole program needs g++, which is missing. Install it with `sudo apt install g++`.")
        self.host_compiler, self.is_for_gpu = host_compiler, bool(arch)
        self.path, self.version = installed_nvcc() or (packages.installed("nvcc") / "cu13" / "bin" / "nvcc", 13)
        target = "90a" if arch == 90 else arch
        self._gpu_code = f"-gencode=arch=compute_{target},code=sm_{target}"  # -arch adds PTX that lacks wgmma
        self.identity = (_stamp(self.path), _stamp(host_compiler), self._gpu_code, *self.runtime_headers())

    def compile(self, file: Path, options: Options, flags: Words, output: Path) -> str:
        """nvcc gives its arguments to a shell, so the user's paths and definitions reach the compiler in files."""
        headers = [] if self.is_for_gpu else [*_STAND_INS, *(self.runtime_headers()[:2] if self.version > 12 else [])]
        words = [*options.preprocessor, *options.host, *map(str, flags), *headers]
        listed, wrapper = output.with_suffix(".options"), output.with_suffix(suffix_of(file))
        listed.write_bytes(os.fsencode("\n".join(re.sub(r"\W", r"\\\g<0>", word) for word in words)))
        wrapper.write_bytes(os.fsencode("".join(f'#include "{each}"\n' for each in (*options.restored, file))))
        command = [
            str(self.path),
            "-c",
            wrapper.name,
            "-o",
            output.name,
            f"-Xcompiler=@{listed.name}",
            "-g",
            "-lineinfo",
        ]
        command += [
            "-MD",
            "-MF",
            f"{output.stem}.d",
            *([] if suffix_of(file) == ".c" else [f"-std={options.standard}"]),
        ]
        command += [
            "--extended-lambda",
            "--expt-relaxed-constexpr",
            *(["--use_fast_math"] if options.fast_math else []),
            *(["-rdc=true"] if options.relocatable else []),
            *options.arithmetic,
        ]
        command += ["-allow-unsupported-compiler", "-Wno-deprecated-declarations", "-Wno-deprecated-gpu-targets"]
        if self.is_for_gpu:
            command += [self._gpu_code, *options.for_gpu]
        else:
            command += [f"-gencode=arch=compute_{options.arch},code=compute_{options.arch}", "--no-compress"]
        return run_tool(command, output.parent)

    def link(self, objects: Sequence[Path], flags: Words, output: Path) -> None:
        if not self.is_for_gpu:
            super().link(objects, flags, output)
            return
        if unsafe := [each for each in map(str, flags) if re.search(r'[$`"\\]', each)]:
            raise CompileError(f"nvcc would let a shell read {unsafe[0]}. Rename that folder or library.")
        passed = [
            each if each.startswith(("-l", "-L")) else "-Xcompiler=" + each.replace(",", "\\,")
            for each in map(str, flags)
        ]
        libraries = f"-L{self.path.parents[1] / 'lib'}"  # where the wheels keep them
        names = [each.name for each in objects]
        run_tool([self.path, self._gpu_code, *names, libraries, *passed, "-o", output.name], output.parent)

    def runtime_headers(self) -> list[str]:
        """The last has crt/, of which nvcc must use its own."""
        if self.is_for_gpu:
            return []
        wheels = {
            name: importlib.metadata.distribution(f"nvidia-cuda-{name}-cu12") for name in ("runtime", "cccl", "nvcc")
        }
        return [f"-I{wheel.locate_file(f'nvidia/cuda_{name}/include')}" for name, wheel in wheels.items()]

    def resources_of(self, ptx: str, symbol: str) -> Resources:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "module.ptx")).write_bytes(ptx.encode(errors="surrogateescape"))
            options = ["-cubin", f"-arch={TARGET}", f"--entries={symbol}", "--resource-usage"]
            options += ["-rdc=true"] if uses_another_file(ptx) else []
            log = run_tool([self.path, *options, path, "-o", path.with_suffix(".cubin")])
        return Resources.from_log(log, symbol)


class Clang(Toolchain):
    """It compiles a .cu file twice, for the device and then for the host, since NVIDIA's tools cannot join the two."""

    def __init__(self) -> None:
        self.host_compiler, self._toolkit = str(clang.executable()), clang.cuda_folder()
        self.identity = _stamp(self.host_compiler), str(self._toolkit)

    def compile(self, file: Path, options: Options, flags: Words, output: Path) -> str:
        language = {".c": ["-xc"], ".cu": ["-xcuda"]}.get(suffix_of(file), ["-xc++"])
        command: list[str | Path] = [
            self.host_compiler,
            *language,
            file,
            *([] if suffix_of(file) == ".c" else [f"-std={options.standard}"]),
        ]
        command += [*options.preprocessor, *flags, *_STAND_INS, "-isystem", self._toolkit / "include"]
        command += ["-Wno-deprecated-declarations", "-Wno-c++11-narrowing", "-Wno-register", "-Wno-pass-failed"]
        on_host: Words = ["-c", "-g", "-gdwarf-4", *options.host, "-MD", "-MF", output.with_suffix(".d"), "-o", output]
        restored = [word for header in options.restored for word in ("-include", str(header))]
        if suffix_of(file) != ".cu":
            return run_tool([*command, *restored, *on_host])
        command += [f"--cuda-path={self._toolkit}", f"--cuda-gpu-arch=sm_{options.arch}", f"-cuid={output.stem}"]
        command += ["-Wno-unknown-cuda-version", "-include", STAND_IN_HEADERS / "as_nvcc.h", *restored]
        command += ["-fgpu-rdc", "--no-offload-new-driver"] if options.relocatable else []
        ptx, binary = output.with_suffix(".ptx"), output.with_suffix(".fatbin")
        fast_math = ["-fgpu-approx-transcendentals", "-fgpu-flush-denormals-to-zero"] if options.fast_math else []
        arithmetic = [*fast_math, *filter(None, map(_ARITHMETIC_IN_CLANG.get, options.arithmetic))]
        on_device: Words = ["--cuda-device-only", "-S", "-O3", "-gline-directives-only", *arithmetic, "-o", ptx]
        warnings = run_tool([*command, *on_device, "-MD", "-MF", output.with_suffix(".device.d")])
        binary.write_bytes(struct.pack("=I2HQ", _FAT_BINARY_MAGIC, 1, 16, ptx.stat().st_size) + ptx.read_bytes())
        command += ["--cuda-host-only", *on_host, "-Xclang", "-fcuda-include-gpubinary", "-Xclang", binary]
        if options.relocatable:
            self._compile_relocatable(command, options, output)
        else:
            run_tool(command)
        return warnings

    def _compile_relocatable(self, command: Words, options: Options, output: Path) -> None:
        """Some versions give every file's device code the same symbols, so we add the file's name to them."""
        code = output.with_suffix(".ll")
        run_tool([*command, "-S", "-emit-llvm", "-o", code])
        symbols = rb"@(__fatbinwrap|__cudaRegisterLinkedBinary)"
        code.write_bytes(re.sub(symbols, rb"\g<0>_" + output.stem.encode(), code.read_bytes()))
        run_tool([self.host_compiler, "-c", "-w", *options.host, code, "-o", output])

    def runtime_headers(self) -> list[str]:
        return [f"-I{self._toolkit / 'include'}"]


def uses_another_file(ptx: str) -> bool:
    """Whether it declares a function or a variable that neither it nor the driver defines."""
    functions = re.findall(r"^\.extern\s+\.func\s+(?:\(.*?\)\s*)?([\w$]+)", ptx, re.M)
    return bool(set(functions) - set(RUNTIME_FUNCTIONS) or re.search(r"^\.extern\s+\.(global|const)", ptx, re.M))


def installed_nvcc() -> tuple[Path, int] | None:
    """The first that is recent enough, with its major version: of a toolkit, or else of Python's environment."""
    places = [os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    places += [f"{folder}/nvidia/cu13/bin" for folder in sys.path if folder]
    for path in filter(None, (shutil.which("nvcc", path=place) for place in places)):
        try:
            found = re.search(r"release (\d+)", run_tool([path, "--version"]))
        except (CompileError, OSError):
            continue
        if found and int(found[1]) >= _OLDEST_NVCC:
            return Path(path).absolute(), int(found[1])
    return None


def _stamp(path: str | Path) -> str:
    return f"{path} {Path(path).stat().st_mtime_ns}"
