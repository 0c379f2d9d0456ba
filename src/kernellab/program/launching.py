"""Runs a program's launches on the simulator, and reports what it finds."""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import partial

from kernellab import sim
from kernellab.errors import UnsupportedError
from kernellab.program.allocations import Allocation
from kernellab.program.context import Context, Kernel, Launch
from kernellab.program.device_runtime import DeviceRuntime
from kernellab.program.progress import LaunchProgress, Progress
from kernellab.program.replays import Outcomes, Recorder
from kernellab.program.report import Stack, demangled, place
from kernellab.program.statuses import Status
from kernellab.sim.threads import Threads

_DEEPEST_WAIT = 24  # as in CUDA 11
_SECONDS_TO_REMEMBER = 0.01  # a launch that takes less is kept only briefly, so that it pushes out no slow one
_SECONDS_TO_REMEMBER_A_BYTE = 5e-9  # a launch that takes less is not worth it
_RECORDED_BYTES_A_THREAD = 64  # before a launch is known to be slow: copying these costs less than a thread does
_RECORDED_AT_FIRST_SIGHT = 2  # slow launches of one kernel; any more are recorded only if they come again


class _Host(sim.Host):
    most_prints = 2**16

    def __init__(self, context: Context, kernel: Kernel, run: Callable[[Sequence[Launch]], None]) -> None:
        """`run` is for the children that the kernel waits for."""
        self.runtime = DeviceRuntime(context, kernel, self._wait_for)
        self.touched: dict[Allocation, None] = {}
        self.recorder = Recorder(0)
        self._context, self._run, self.textures = context, run, context.textures
        self._host_addresses = {copy: address for address, copy in context.registered.items()}

    def print(self, text: str) -> None:
        self.recorder.give_up()
        self._context.print(text)

    def serve(self, function: str, threads: Threads, slots: Sequence[int], line: int) -> bool:
        self._context.heap.calls += 1  # so that, as after a malloc, the launch is neither replayed nor run twice
        return self.runtime.serve(function, threads, slots, line)

    def region_at(self, address: int) -> Allocation | None:
        allocation = self._context.allocations.near(address)
        if allocation is None or allocation.freed_by is not None:
            return None
        if allocation in self._host_addresses and allocation not in self.touched:
            allocation.data[:] = self._context.process.read(self._host_addresses[allocation], allocation.size)
        self.touched[allocation] = None
        self.recorder.touch(allocation)
        return allocation

    def write_back(self) -> None:
        """Of registered memory, kernels see only a copy."""
        for copy in self.touched.keys() & self._host_addresses.keys():
            self._context.process.write(self._host_addresses[copy], copy.data)

    def _wait_for(self, children: Sequence[Launch]) -> None:
        self.write_back()
        for allocation in self.touched:  # or a child might be replayed on what the kernel has since changed
            allocation.settle(None)
        self._run(children)

    def describe(self, address: int) -> str:
        if allocation := self._context.allocations.near(address):
            return f"freed memory. {allocation.story.removesuffix('.')}"
        if address < 2**22 or self._context.allocations.is_ours(address):
            return super().describe(address).replace("array", "allocation")
        return (
            f"the address {address:#x}, which is in no allocation of CUDA's. If that is host memory, copy it to memory "
            "from cudaMalloc, or use cudaMallocManaged"
        )


class Launcher:
    """A benchmark repeats one launch hundreds of times, so a launch that repeats with the same memory is replayed."""

    def __init__(self, context: Context, sanitizes: bool, profiles: bool) -> None:
        self._context, self._sanitizes, self._profiles = context, sanitizes, profiles
        self._outcomes = Outcomes(most=64, most_bytes=context.allocations.capacity // 2)
        self._quick_outcomes = Outcomes(most=8, most_bytes=2**24)
        self._progress = Progress(context.report)

    def __call__(self, launch: Launch, stack: Stack) -> None:
        self._run_with_children([launch], stack)

    def _run_with_children(self, launches: Sequence[Launch], stack: Stack, waiting_kernels: int = 0) -> None:
        if launches and waiting_kernels > _DEEPEST_WAIT:
            raise UnsupportedError(f"Over {_DEEPEST_WAIT} kernels wait for their children. Does this recursion end?")
        run_awaited = partial(self._run_with_children, stack=stack, waiting_kernels=waiting_kernels + 1)
        queue = list(reversed(launches))
        while queue and not self._context.fault:
            host = _Host(self._context, queue[-1].kernel, run_awaited)
            self._run(queue.pop(), stack, host)
            queue += reversed(host.runtime.children)

    def _run(self, launch: Launch, stack: Stack, host: _Host) -> None:
        context, kernel = self._context, launch.kernel
        outcome = self._outcomes.get(launch) or self._quick_outcomes.get(launch)
        if outcome and outcome.replay(host.region_at):
            lines = outcome.lines
        else:
            host.recorder = Recorder(self._bytes_to_record(launch), sees_every_read=not kernel.binary.uses_tensor_maps)
            began, heap_calls = time.monotonic(), context.heap.calls
            lines = self._simulate(launch, stack, host)
            for allocation in host.touched:
                allocation.settle(None)
            uses_heap = context.heap.calls > heap_calls or not context.heap.is_empty
            gain = time.monotonic() - began - _SECONDS_TO_REMEMBER_A_BYTE * sum(each.size for each in host.touched)
            self._outcomes.pop(launch, None)
            self._quick_outcomes.pop(launch, None)
            if (is_slow := gain > _SECONDS_TO_REMEMBER) or gain > 0:
                outcomes = self._outcomes if is_slow else self._quick_outcomes
                if not (uses_heap or context.fault or kernel.binary.reads_a_clock):
                    outcomes.add(launch, host.recorder.outcome(lines))
        self._progress.count_launch(self._sanitizes)
        host.write_back()
        kernel.launches += 1
        for line, counts in lines.items():
            for field in fields(counts):
                total = getattr(kernel.lines[line], field.name) + getattr(counts, field.name)
                setattr(kernel.lines[line], field.name, total)

    def _bytes_to_record(self, launch: Launch) -> int:
        most = self._outcomes.most_bytes // 2  # an array may be kept both as it was and as it becomes
        if launch in self._outcomes:
            return most
        if sum(each.kernel is launch.kernel for each in self._outcomes) >= _RECORDED_AT_FIRST_SIGHT:
            return 0  # it may be working through a large array, a part at a time
        return min(most, _RECORDED_BYTES_A_THREAD * launch.geometry.blocks * launch.geometry.block_threads)

    def _simulate(self, launch: Launch, stack: Stack, host: _Host) -> dict[int, sim.Counters]:
        context, kernel, findings = self._context, launch.kernel, list[sim.Finding]()
        profiler = sim.Profiler() if self._profiles else None
        sanitizes = self._sanitizes and not kernel.is_from_a_library  # CUB's race on purpose, and safely
        try:
            kernel.program.launch(
                launch.geometry,
                launch.values,
                counters=sim.Counters() if profiler else None,
                profiler=profiler,
                findings=findings,
                sanitize=sanitizes,
                step_limit=math.inf,
                shared_opt_in=kernel.shared_opt_in,
                observers=[LaunchProgress(self._progress, kernel.symbol, sanitizes), host.recorder],
                host=host,
                cooperative=launch.is_cooperative,
            )
        except sim.KernelAssertionError as error:
            kind, context.fault = ("trap", Status.LaunchFailure) if error.is_trap else ("assert", Status.Assert)
            findings.append(sim.Finding(kind, error.line, str(error).partition(": ")[2]))
        except sim.KernelInterrupted as interrupt:
            at = f" at {place(interrupt.line)}" if interrupt.line else ""
            interrupt.add_note(f"The simulator was running {demangled(kernel.symbol)}{at}.")
            raise
        finally:
            for finding in findings:
                self._report(finding, launch, stack, host.touched)
        return dict(profiler.lines) if profiler else {}

    def _report(self, finding: sim.Finding, launch: Launch, stack: Stack, touched: Iterable[Allocation]) -> None:
        context, kernel = self._context, launch.kernel
        if finding.kind == "misaligned" or finding.is_fatal:  # a GPU stops at these
            faults = {"misaligned": Status.MisalignedAddress, "out-of-bounds": Status.IllegalAddress}
            context.fault = context.fault or faults.get(finding.kind, Status.LaunchFailure)
        if not context.report.is_new(finding.kind, frozenset({finding.line, finding.other_line}), kernel.binary):
            return
        named = [each for each in touched if "name" in vars(each) and not each.is_variable]
        stories = [each.story for each in named if re.search(rf" {re.escape(each.name)}\b", finding.message)]
        by_parent = f"at {place(launch.line_in_parent)} by a kernel, which goes back to the launch "
        origin = f"{by_parent if launch.line_in_parent else ''}at {context.report.place_of(stack)}"
        launched = f"That is in {demangled(kernel.symbol)}, launched {origin}."
        lines = [finding.line or context.report.line_of(stack), finding.other_line]
        context.report.finding(finding.kind, finding.message, lines, dict.fromkeys([launched, *stories]))
