"""All that Kernel Lab knows of Triton's internals. It is tested with Triton 3.6 and 3.9.

Triton asks a driver for its target, and for a launcher. Ours hands the compiled kernel to a `Kernel`. Triton's own
driver, which needs PyTorch and a GPU, still gets the launches on PyTorch's CUDA tensors.
"""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, NoReturn

import ml_dtypes
import numpy as np
import triton
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import compiler as nvidia
from triton.runtime import cache as disk
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from kernellab.errors import ArgumentTypeError, SetupError, UnsupportedError
from kernellab.gpus import DATA_SHEETS, GpuSpec
from kernellab.runtime import interception
from kernellab.runtime.arguments import bind
from kernellab.runtime.device import device, diverted
from kernellab.runtime.exchange import Loan, has_foreign, is_tensor, tracing
from kernellab.runtime.interception import Launch, interceptor
from kernellab.runtime.kernel import Kernel
from kernellab.runtime.machine import has_card
from kernellab.runtime.output import Output
from kernellab.runtime.profiling.resources import Resources
from kernellab.runtime.signature import Parameter
from kernellab.runtime.tensor_map import strided_map
from kernellab.runtime.timing import require_gpu
from kernellab.runtime.triton import timing
from kernellab.runtime.triton.arrays import arrays_among, for_triton, unwrapped
from kernellab.runtime.triton.compiled import TritonSource
from kernellab.sim import WARP_SIZE, Geometry
from kernellab.sim.tensor_map import SWIZZLES

_OLDEST = (3, 6)
_SCALARS = {"u1": "u1", "i1": "u1", "fp16": "f2", "bf16": ml_dtypes.bfloat16, "fp32": "f4", "fp64": "f8"}
_SCALARS |= {f"{sign}{8 * size}": f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)}

Argument = tuple[str, str, Any]  # of the PTX: a name, a type as Triton writes it, and a value


@cache
def install() -> None:
    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST:
        raise SetupError(
            f"Kernel Lab needs Triton 3.6 or later, not {triton.__version__}. Run `pip install -U triton`."
        )
    if knobs.runtime.interpret:
        raise SetupError("TRITON_INTERPRET is set, so Triton would compile nothing for the simulator. Unset it.")
    knobs.compilation.store_binary_only = False  # launches read the PTX from Triton's cache
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # 3.9's default, of which it would otherwise warn
    for launchable in (triton.JITFunction, triton.runtime.Autotuner):
        launchable.run = _with_our_driver(launchable.run)
    check, from_tensor = TensorDescriptor.__post_init__, TensorDescriptor.from_tensor

    def check_adapted(descriptor: Any) -> None:
        descriptor.base = for_triton(descriptor.base)
        check(descriptor)

    TensorDescriptor.__post_init__ = check_adapted
    TensorDescriptor.from_tensor = staticmethod(
        lambda base, *rest, **more: from_tensor(for_triton(base), *rest, **more)
    )
    if not (
        (device().is_gpu or has_card()) and importlib.util.find_spec("torch")
    ):  # or torch.compile needs Triton's own
        driver.set_active(_DRIVER)


@cache
def skip_launches_when_tracing() -> None:
    """Apart from `install`, since with a GPU a `torch_op` may launch Triton's kernels without that."""

    def unless_tracing(run: Callable[..., Any]) -> Callable[..., Any]:
        return wraps(run)(lambda *args, **keywords: None if tracing.get() else run(*args, **keywords))

    for launchable in (triton.JITFunction, triton.runtime.Autotuner):
        launchable.run = unless_tracing(launchable.run)


def stop_at_ptx(folder: Path) -> None:
    """For a check's worker, which may start no ptxas, and whose cache in `folder` is thrown away."""
    knobs.cache.dir, knobs.nvidia.mock_ptx_version = str(folder), "none"
    nvidia.get_ptxas = lambda arch: knobs.NvidiaTool("", "12.8")
    nvidia.CUDABackend.make_cubin = lambda *_: b""
    disk.triton_key = str  # it would spend over a second on hashing Triton itself


def cause_of(error: BaseException, text: str) -> tuple[str, int] | None:
    """For an error of Triton's compiler: its first cause, and the innermost line of `text` that led to it."""
    chain, line = [error], 0
    while cause := chain[-1].__cause__:
        chain.append(cause)
    for link in chain:
        if isinstance(link, triton.CompilationError) and link.src and (start := text.find(link.src.strip())) >= 0:
            line = text.count("\n", 0, start) + getattr(link.node, "lineno", 1)
    message = str(getattr(chain[-1], "error_message", None) or chain[-1])
    message = re.sub(r"^AssertionError\((['\"])(.*)\1\)$", r"\2", message)  # Triton gives the repr of its own asserts
    return (message, line) if line else None


def _with_our_driver(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def adapted(kernel: Any, *args: Any, **keywords: Any) -> Any:
        if _is_for_tritons_driver([*args, *keywords.values()]):
            return run(kernel, *args, **keywords)
        if not keywords.get("warmup") and not (callable(grid := keywords["grid"]) or isinstance(grid, tuple | list)):
            raise ArgumentTypeError(f"A Triton kernel's grid is a tuple or a function. Write kernel[({grid},)](...).")
        if hasattr(kernel, "cache_results") and not device().is_gpu:
            kernel.cache_results = False  # on disk, an estimate would pass for a GPU's time
        before, driver._active = driver._active, _DRIVER
        try:
            compiled = run(kernel, *map(for_triton, args), **{key: for_triton(each) for key, each in keywords.items()})
        finally:
            driver._active = before
        if hasattr(compiled, "_module_pid"):
            compiled._module_pid = None  # so that no other driver is asked to unload it
        return compiled

    return adapted


def _is_for_tritons_driver(values: Sequence[Any]) -> bool:
    if _is_watched() or not hasattr(sys.modules.get("torch"), "cuda") or not sys.modules["torch"].cuda.is_available():
        return False
    if has_foreign([each for each in values if not (is_tensor(each) or isinstance(each, tuple))]):
        return False
    arrays = arrays_among(("", each) for each in values)
    return all(is_tensor(each) and (each.is_cuda or device().is_gpu) for _, each in arrays)


def _is_watched() -> bool:
    """Whether a tool wants this launch on the simulator."""
    return interceptor.get() is not None or diverted.get() is not None


def _target() -> GpuSpec:
    if device().is_gpu and not _is_watched():
        return device().spec
    return DATA_SHEETS["a100" if interception.arch == 80 else "h100"]


class _Launcher:
    """Triton makes one for each compiled kernel."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._source, self._metadata, self._kernel = source, metadata, None

    def __call__(self, x: int, y: int, z: int, _stream: int, cubin: bytes, *rest: Any) -> None:
        metadata, (_, _, _, _, *values) = self._metadata, rest  # launch metadata and hooks come first
        if 0 in (x, y, z):
            return
        geometry = Geometry.of((x * metadata.num_ctas, y, z), WARP_SIZE * metadata.num_warps, metadata.shared)
        named = zip(self._source.signature, values, strict=True)
        loan = Loan(metadata.name, arrays_among(named), minds_gradients=False)  # as Triton's own launcher does not
        with loan.entered():
            self._launch(geometry, cubin, values, loan)

    def _launch(self, geometry: Geometry, cubin: bytes, values: Sequence[Any], loan: Loan) -> None:
        metadata, layouts = self._metadata, iter(self._metadata.tensordesc_meta or ())
        declared = zip(self._source.signature.items(), values, strict=True)
        flat = [each for (name, kind), value in declared for each in _flattened(name, kind, value, loan, layouts)]
        for name in ("global_scratch", "profile_scratch"):
            size = getattr(metadata, f"{name}_size") * geometry.blocks
            flat.append((name, "*u8", device().cp.empty(size, np.uint8) if size else None))
        kernel = self._kernel = self._kernel or self._loaded(flat, cubin)
        bound = bind(kernel.name, kernel.parameters, [_typed(kind, value) for _, kind, value in flat], convert=False)
        if handle := interceptor.get():
            handle(Launch(kernel, geometry, bound))
        else:
            kernel.launch_bound(geometry, bound)

    def _loaded(self, flat: Sequence[Argument], cubin: bytes) -> Any:
        metadata, function = self._metadata, self._source.fn.fn
        ptx = Path(disk.get_cache_manager(metadata.hash).get_file(f"{self._source.name[:150]}.ptx")).read_text()
        output, parameters = Output(True, "", ptx, cubin, (metadata.name,)), [_parameter(*each[:2]) for each in flat]
        file, resources = function.__code__.co_filename, partial(_resources_in, cubin)
        kernel = Kernel(TritonSource(file, output, parameters, metadata.target.arch, resources), function.__name__)
        kernel.max_dynamic_shared_size_bytes = metadata.shared
        kernel.enable_cooperative_groups = metadata.launch_cooperative_grid
        interception.triton_names.add(kernel.name)
        return kernel


def _flattened(name: str, kind: Any, value: Any, loan: Loan, layouts: Iterator[Any]) -> Iterator[Argument]:
    """The parameters of the PTX that one of the kernel's becomes."""
    if isinstance(kind, tuple):
        for place, (inner, each) in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{place}]", inner, each, loan, layouts)
    elif kind.startswith("tensordesc"):
        base, is_nan = loan.ours(unwrapped(value)), value.padding == "nan"
        if layout := next(layouts, None):
            if getattr(value, "round_f32_to_tf32", False) or layout.get("is_im2col") or layout["fp4_padded"]:
                raise UnsupportedError(f"`{name}` is a kind of tensor descriptor that Kernel Lab cannot launch with.")
            box, swizzle = layout["block_size"], SWIZZLES[layout["swizzle"]]
            yield name, "map", strided_map(base, value.shape, value.strides, box, swizzle, is_nan)
        else:  # before Hopper it is a pointer, and numbers
            flags = [is_nan, *([value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else [])]
            yield name, "*", base
            yield from ((f"{name}.layout", "i64", each) for each in (*value.shape, *value.strides))
            yield from ((f"{name}.flags", "u1", each) for each in flags)
        yield from ((f"{name}.shape", "i32", each) for each in value.shape)
        yield from ((f"{name}.strides", "i64", each) for each in value.strides)
    elif kind != "constexpr":
        yield name, kind, loan.ours(unwrapped(value))


def _parameter(name: str, kind: str) -> Parameter:
    if kind in _SCALARS:
        return Parameter(name, f"{name}: {kind}", dtype := np.dtype(_SCALARS[kind]), dtype.itemsize)
    return Parameter(name, f"{name}: {kind}", None, 128 if kind == "map" else 0)


def _typed(kind: str, value: Any) -> Any:
    return np.dtype(_SCALARS[kind]).type(value) if kind in _SCALARS else value


@cache
def _resources_in(cubin: bytes) -> Resources | None:
    """Triton keeps no arrays in local memory, so a thread's stack is what it spills."""
    if not cubin:
        return None
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        usage = subprocess.check_output([knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name], text=True)
    registers, stack = (int(re.findall(rf"\b{name}:(\d+)", usage)[-1]) for name in ("REG", "STACK"))
    return Resources(registers, stack, stack, 0)


class _Driver:
    """The methods that Triton calls on a driver, and on its `utils`."""

    launcher_cls = _Launcher

    def __init__(self) -> None:
        self.utils = self

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", _target().arch, WARP_SIZE)

    def get_current_device(self) -> str:
        """A kernel's compiled versions are kept under this key."""
        return f"kernellab sm_{_target().arch}"

    def get_current_stream(self, _device: object = None) -> int:
        return 0  # the launcher uses cp's current stream

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda" if device().is_gpu else "cpu")

    def get_benchmarker(self) -> Callable[..., Any]:
        return timing.benchmark

    def get_device_interface(self) -> NoReturn:
        require_gpu()
        raise SetupError("triton.testing needs PyTorch. Without it, time a launch with cupyx.profiler.benchmark.")

    def get_device_properties(self, _device: object = None) -> dict[str, int]:
        spec = _target()
        sizes = {"max_shared_mem": spec.shared_bytes_per_block, "max_num_regs": spec.registers_per_sm}
        return sizes | {"multiprocessor_count": spec.sms, "warpSize": WARP_SIZE}

    def load_binary(self, _name: str, cubin: bytes, *_: object) -> tuple[object, bytes, int, int, int]:
        """A module, the function that the launcher will get, registers, spilled words, and the most threads a block."""
        used = _resources_in(cubin) or Resources(0, 0, 0, 0)
        return self, cubin, used.registers, used.spill_bytes // 4, 1024

    def unload_module(self, _module: object) -> None:
        pass

    def set_printf_fifo_size(self, _size: int) -> None:
        pass


_DRIVER = _Driver()
