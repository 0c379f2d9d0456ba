"""A CUDA kernel whose launches are checked against its C++ signature, on a GPU and on the simulator alike."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from kernellab import sim
from kernellab.errors import ArgumentTypeError, ArgumentValueError, LaunchError, UnsupportedError
from kernellab.runtime.arguments import bind, describe, is_device_array
from kernellab.runtime.backends import Backend, Launcher
from kernellab.runtime.compiler import chosen, disassemble
from kernellab.runtime.debugging import Replay, Session
from kernellab.runtime.device import device, diverted, planner
from kernellab.runtime.directives import LaunchRule
from kernellab.runtime.estimating import DEFAULT_GPU, Estimate
from kernellab.runtime.estimating.hardware import hardware
from kernellab.runtime.exchange import call_with_foreign, for_any_array, has_foreign, tracing
from kernellab.runtime.interception import also_for_triton
from kernellab.runtime.output import NO_PTXAS
from kernellab.runtime.profiling import Findings, Profile
from kernellab.runtime.profiling.findings import quote
from kernellab.runtime.signature import Parameter
from kernellab.runtime.simcupy import RawKernel
from kernellab.runtime.simulated import on_simulator, simulate
from kernellab.runtime.source import Source
from kernellab.sim.geometry import MAX_SHARED_BYTES
from kernellab.sim.profiler.any_warp import AnyWarp
from kernellab.sim.profiler.footprint import Footprint

__all__ = ["Kernel", "Source", "debug", "estimate", "profile", "sanitize"]

Extents = Sequence[int] | int


class Kernel:
    """Call it as you would CuPy's RawKernel, or let `run` take the grid and block from its `// launch:` line."""

    def __init__(self, source: Source, name: str, launch: LaunchRule | None = None) -> None:
        self.source = source
        self.name = name
        self.launch = launch or LaunchRule.declared_in(source.text, name)
        self.max_dynamic_shared_size_bytes = 0  # as in CuPy, set it to opt in to more than 48 KiB a block
        self.enable_cooperative_groups = False  # as in CuPy, set it for a kernel that calls grid.sync()
        self.starts_early = False  # set it for a kernel that waits for the one before it itself: see overlap.cuh
        self._instances: dict[str, Kernel] = {}
        self._last_launch: tuple[object, Launcher | None] = None, None  # a loop repeats its settings

    def __repr__(self) -> str:
        return f"<CUDA kernel {self.name}, for {self.backend.label}>"

    def __getitem__(self, arguments: Any) -> "Kernel":
        """An instance of a template: `unary["Relu"]` is `unary<Relu>`."""
        listed = arguments if isinstance(arguments, tuple) else (arguments,)
        text = ", ".join(str(item).lower() if isinstance(item, bool) else str(item) for item in listed)
        if text not in self._instances:
            self._instances[text] = Kernel(self.source, f"{self.name}<{text}>", self.launch)
        return self._instances[text]

    @cached_property
    def backend(self) -> Backend:
        return device().runner_of(self.source)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.source.resolve(self.name, self.backend.target(self.source))[1]

    @property
    def ptx(self) -> str:
        return self.source.compile_for(self.name, self.backend.target(self.source)).ptx

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        enable_cooperative_groups: bool = False,
    ) -> None:
        if isinstance(args, (tuple, list)) and has_foreign(args):
            cooperative = enable_cooperative_groups
            self._on_foreign(
                lambda *ours: self(grid, block, ours, shared_mem, enable_cooperative_groups=cooperative), args
            )
        else:
            self.launch_bound(sim.Geometry.of(grid, block, shared_mem), self.bind(args), enable_cooperative_groups)

    def run(self, *args: Any) -> None:
        """Launches as the source's `// launch:` line says."""
        if has_foreign(args):
            self._on_foreign(self.run, args)
            return
        values = self.bind(args)
        sizes = (value.size for value in values if is_device_array(value))
        if next(sizes, 1) or any(sizes):  # if every array is empty, so is the grid, and CUDA would refuse it
            self.launch_bound(self.geometry(values), values)

    def _on_foreign(self, launch: Callable[..., None], args: Sequence[Any]) -> None:
        if not tracing.get():
            call_with_foreign(self.name, launch, self._parameter_names(), args, {})

    def _parameter_names(self) -> Iterator[str]:
        """Lazily, since finding them may compile the kernel, which torch.compile must not follow."""
        if self.source.text:
            yield from (parameter.name for parameter in self.parameters)

    @for_any_array
    def profile(self, *args: Any) -> Profile:
        """`run`, on the simulator, counting what it does."""
        values = self.bind(args)
        return self.profile_bound(self.geometry(values), values)

    @for_any_array
    def estimate(self, *args: Any, gpu: str = DEFAULT_GPU) -> Estimate:
        """How long `run` would take on that GPU. See `kl.estimate`."""
        values = self.bind(args)
        return self.estimate_bound(self.geometry(values), values, gpu)

    @for_any_array
    def sanitize(self, *args: Any) -> Findings:
        """`run`, on the simulator, collecting everything that is found wrong."""
        values = self.bind(args)
        return self.sanitize_bound(self.geometry(values), values)

    @for_any_array
    def debug(
        self,
        *args: Any,
        line: int | None = None,
        in_block: Extents | None = None,
        warp: int | None = None,
        thread: Extents | None = None,
    ) -> Session:
        """`run`, in the debugger. See `kl.debug`."""
        values = self.bind(args)
        return Session(self.replay_of(self.geometry(values), values), line, in_block, warp, thread)

    def set_variable(self, name: str, value: np.ndarray) -> None:
        """Fills a `__constant__` or `__device__` variable from its start, as cudaMemcpyToSymbol does."""
        if not isinstance(value, np.ndarray | np.generic):
            raise ArgumentTypeError(f"`{name}` takes a NumPy array of its own dtype, but got {describe(value)}.")
        data = np.frombuffer(value.tobytes(), np.uint8)
        if len(data) > (size := len(self.source.simulated_module(self.name).global_memory(name))):
            raise ArgumentValueError(f"`{name}` holds {size:,} bytes, and got {len(data):,} bytes of {value.dtype}.")
        self.backend.write_variable(self.source, self.name, name, data)

    def sass(self, target: str = "sm_90a") -> list[str]:
        """The machine instructions that a GPU of this kind would run. It needs no GPU, but clang gives none."""
        if not chosen().HAS_PTXAS:
            warnings.warn(f"Machine code is unavailable, so sass() lists nothing. {NO_PTXAS}", stacklevel=2)
            return []
        output = self.source.compile_for(self.name, target)
        return disassemble(output.cubin, output.symbols[0])

    def bind(self, args: Sequence[Any]) -> list[Any]:
        parameters = self.parameters if self.source.text else self.source.parameters_for(self.name, args)
        return bind(self.name, parameters, args, convert=not self.source.plain)

    def geometry(self, values: Sequence[Any]) -> sim.Geometry:
        if self.launch is None:
            raise LaunchError(
                f"{self.name} has no launch line. Put one above it, such as `// launch: grid = ceil_div(n, 256), "
                f"block = 256`, or call {self.name}(grid, block, args)."
            )
        named = zip(self.parameters, values, strict=True)
        sizes = [(each.name, int(value)) for each, value in named if each.whole_numbers]
        return self.opt_in_for(_cached_geometry(self.launch, *sizes))

    def opt_in_for(self, geometry: sim.Geometry) -> sim.Geometry:
        """A launch line that names more than 48 KiB of shared memory needs no other opting in."""
        if geometry.shared_bytes > MAX_SHARED_BYTES:
            self.max_dynamic_shared_size_bytes = max(self.max_dynamic_shared_size_bytes, geometry.shared_bytes)
        return geometry

    def simulate(self, geometry: sim.Geometry, values: Sequence[Any], **options: Any) -> None:
        """Runs bound arguments on the simulator, with the options of `sim.Program.launch`."""
        settings = {"shared_opt_in": self.max_dynamic_shared_size_bytes, "cooperative": self.enable_cooperative_groups}
        simulate(self.source, self.name, geometry, values, **settings | options)

    def replay_of(self, geometry: sim.Geometry, values: Sequence[Any]) -> Replay:
        opt_in, cooperative = self.max_dynamic_shared_size_bytes, self.enable_cooperative_groups
        return Replay(self.source, self.name, geometry, values, shared_opt_in=opt_in, cooperative=cooperative)

    def profile_bound(self, geometry: sim.Geometry, values: Sequence[Any]) -> Profile:
        profiler, any_warp, footprint = sim.Profiler(), AnyWarp(), Footprint()
        findings = self.sanitize_bound(geometry, values, profiler=profiler, observers=[any_warp, footprint])
        if fatal := [each for each in findings if each.is_fatal]:  # the counts would be of a part of the launch
            raise sim.KernelFault(fatal[0], quote(self.source.text, fatal[0]))
        resources = partial(self.source.resources_of, self.name)
        return Profile(
            self.name, self.source.text, geometry, profiler, resources, findings, any_warp, footprint.unique_bytes
        )

    def estimate_bound(self, geometry: sim.Geometry, values: Sequence[Any], gpu: str = DEFAULT_GPU) -> Estimate:
        target = hardware(gpu)
        with on_simulator(self.source, self.name, values, writes_back=False) as (program, packed, _):
            program.require_launchable(geometry, 0, self.max_dynamic_shared_size_bytes, self.enable_cooperative_groups)
            resources = self.source.resources_of(self.name)
            return Estimate(self.name, self.source.text, program, geometry, packed, resources, target)

    def sanitize_bound(self, geometry: sim.Geometry, values: Sequence[Any], **options: Any) -> Findings:
        findings = Findings(source=self.source.text)
        try:
            self.simulate(geometry, values, findings=findings, **options)
        except (sim.KernelAssertionError, UnsupportedError) as error:
            if findings:
                raise type(error)(f"{error} Before that, the sanitizer had found:\n{findings}") from None
            raise
        return findings

    def launch_bound(self, geometry: sim.Geometry, values: list[Any], cooperative: bool = False) -> None:
        """Launches it or, while a plan is being made, adds the launch to that."""
        self.backend.launched.add((self.source.text, self.source.options, self.name))
        cooperative = cooperative or self.enable_cooperative_groups
        starts_early = self.starts_early and self.backend.overlaps_launches
        settings = geometry, self.max_dynamic_shared_size_bytes, cooperative, starts_early
        last_settings, launcher = self._last_launch
        if launcher is None or settings != last_settings:
            launcher = self.backend.launcher(self.source, self.name, *settings)
            self._last_launch = settings, launcher
        if plan := planner.get():
            plan.launch(self.backend, launcher, values)
        elif (names := diverted.get()) is not None and not device().cp.cuda.get_current_stream().is_capturing():
            names.append(self.name)
            self.simulate(geometry, values, cooperative=cooperative)
        else:
            launcher(values)


@lru_cache(maxsize=4096)  # evaluating the rule takes longer than the launch, and a training loop repeats its sizes
def _cached_geometry(rule: LaunchRule, *sizes: tuple[str, int]) -> sim.Geometry:
    return rule.geometry(dict(sizes))


@also_for_triton
@for_any_array
def profile(kernel: Any, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0) -> Profile:
    """Launches a `%%cuda` kernel or a `cp.RawKernel` on the simulator, and counts what it does."""
    kernel = _as_kernel("profile", kernel)
    return kernel.profile_bound(sim.Geometry.of(grid, block, shared_mem), kernel.bind(args))


@also_for_triton
@for_any_array
def estimate(
    kernel: Any, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0, gpu: str = DEFAULT_GPU
) -> Estimate:
    """How long a launch would take on a GPU, and what limits it. It may be of any size, and it changes no array."""
    kernel = _as_kernel("estimate", kernel)
    return kernel.estimate_bound(sim.Geometry.of(grid, block, shared_mem), kernel.bind(args), gpu)


@also_for_triton
@for_any_array
def sanitize(kernel: Any, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int = 0) -> Findings:
    """Launches a `%%cuda` kernel or a `cp.RawKernel` on the simulator, and returns a list of what is wrong with it."""
    kernel = _as_kernel("sanitize", kernel)
    return kernel.sanitize_bound(sim.Geometry.of(grid, block, shared_mem), kernel.bind(args))


@also_for_triton
@for_any_array
def debug(
    kernel: Any,
    grid: Extents,
    block: Extents,
    args: Sequence[Any],
    shared_mem: int = 0,
    *,
    line: int | None = None,
    in_block: Extents | None = None,
    warp: int | None = None,
    thread: Extents | None = None,
) -> Session:
    """Records one block of a launch on the simulator, to be stepped through. The arrays are left as they were.

    It stops at `line`, or else at the launch's fault, or else at the start. `in_block` and `thread` are numbers, or
    tuples such as (x, y). Without them it follows the thread at fault, or else the first warp of block 0.
    """
    kernel = _as_kernel("debug", kernel)
    replay = kernel.replay_of(sim.Geometry.of(grid, block, shared_mem), kernel.bind(args))
    return Session(replay, line, in_block, warp, thread)


def _as_kernel(caller: str, kernel: Any) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    if not (isinstance(kernel, RawKernel) or getattr(kernel, "code", None)):
        raise ArgumentTypeError(f"{caller} takes a %%cuda kernel or a cp.RawKernel, but got {describe(kernel)}.")
    source = kernel.source if isinstance(kernel, RawKernel) else Source(kernel.code, kernel.options, plain=True)
    ours = Kernel(source, kernel.name)
    ours.max_dynamic_shared_size_bytes = kernel.max_dynamic_shared_size_bytes
    ours.enable_cooperative_groups = kernel.enable_cooperative_groups
    return ours
