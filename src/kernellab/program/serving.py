"""Runs a built program on the simulator: serves its calls until it ends, and then sums up."""

import contextlib
import os
import signal
import struct
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from kernellab.errors import FormatError, UnsupportedError
from kernellab.program.allocations import Allocation
from kernellab.program.api import FUNCTIONS, Function, cublas, curand
from kernellab.program.building import Built
from kernellab.program.context import Context, Kernel
from kernellab.program.launching import Launcher
from kernellab.program.process import CRASH, BadAddressError, Process
from kernellab.program.profiles import profile_text
from kernellab.program.report import Report, place
from kernellab.program.statuses import CudaError, Status
from kernellab.program.toolchains import Toolchain
from kernellab.runtime.profiling.listing import count_of
from kernellab.runtime.profiling.resources import Resources

_SHOWN_LEAKS = 10
_ASSUMED_REGISTERS = 32


def simulate(built: Built, toolchain: Toolchain, arguments: Sequence[str], sanitize: bool, profile: bool) -> int:
    """The program's exit status, or 1 if that is 0 and there were findings."""
    capacity = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 3  # for the device, and as much for the host
    process, report = Process(built.executable, built.name, arguments, capacity), Report(built.executable)
    context = Context(process, report, capacity, built.arch)
    context.launch, context.resources_of = Launcher(context, sanitize, profile), partial(_resources, toolchain, report)
    try:
        with contextlib.suppress(ConnectionError):  # it ended in the middle of a call
            for context.call in process.calls():
                process.finish_call(_serve(context, built.refused))
        status = process.wait()
    except (UnsupportedError, FormatError) as error:
        context.flush()
        report.note("unsupported", str(error), [report.line_of(context.call.stack)])
        return 2
    finally:
        process.kill()
    if process.has_called_after_fork():
        report.note("unsupported", "A process that the program forked calls CUDA. The simulator serves only the first.")
        return 2
    if profile:
        report.say(profile_text(context.kernels.values()))
    _sum_up(context, status, built.reads_a_clock)
    return 128 - status if status < 0 else status or int(report.findings > 0)


def _serve(context: Context, refused: Sequence[str]) -> int:
    number = context.call.function
    if number == CRASH:
        _report_crash(context, *struct.unpack("=2Q", context.call.arguments))
        return 0
    if number >= len(FUNCTIONS):
        name = refused[number - len(FUNCTIONS)].removesuffix("_v2")
        raise UnsupportedError(f"The simulator does not support {name}, and none of the program's files defines it.")
    function = FUNCTIONS[number]
    try:
        if context.sticky_error and not function.is_plain:
            raise CudaError(context.sticky_error)
        return function.body(context, *function.arguments(context.call.arguments)) or 0
    except BadAddressError as error:
        return _fail(context, function, CudaError(Status.InvalidValue, _describe(context, *error.args), "bad-pointer"))
    except CudaError as error:
        return _fail(context, function, error)


def _describe(context: Context, address: int) -> str:
    if allocation := context.allocations.near(address):
        return f"It was given a device pointer where it needs a host pointer. {allocation.story}"
    if address < 2**16:
        return "It was given a null pointer. Is an & missing?"
    return (
        f"It runs into memory that the host does not have, from {address:#x}. Is the pointer set, and the size right?"
    )


def _fail(context: Context, function: Function, error: CudaError) -> int:
    status, report, is_cublas = error.status, context.report, function.name.startswith("cublas")
    if is_cublas and isinstance(status, Status):
        status = cublas.INVALID_VALUE
    elif function.name.startswith("curand") and isinstance(status, Status):
        status = curand.LAUNCH_FAILURE
    if not function.is_plain:
        context.last_errors[context.call.thread] = status
    if str(error) and report.is_new(function.name, status, context.call.stack):
        subject = "The launch" if "Launch" in function.name else "cuBLAS" if is_cublas else function.name
        outcome = f"{subject} returns {_name_of(status, function)}."
        say = report.finding if error.kind else report.note
        say(error.kind or "error", f"{outcome} {error}", [report.line_of(context.call.stack)])
    return status


def _name_of(status: int, function: Function) -> str:
    if not isinstance(status, Status):
        return f"the status {status}"
    return status.in_driver if function.is_of_driver else status.enumerator


def _report_crash(context: Context, number: int, address: int) -> None:
    allocation, kind = context.allocations.near(address), "crash"
    if number == signal.SIGFPE:
        message = "The host divides an integer by zero."
    elif allocation is None:
        what = "a null pointer" if address < 2**16 else f"the address {address:#x}, where it has no memory"
        message = f"The host dereferences {what}."
    elif allocation.freed_by is not None:
        kind, message = "use-after-free", f"The host dereferences freed memory. {allocation.story}"
    elif allocation.arena_offset is None:
        kind = "device-pointer"
        advice = "Copy it to the host with cudaMemcpy, or allocate it with cudaMallocManaged."
        message = f"The host dereferences a device pointer. {allocation.story} {advice}"
    else:
        kind = "out-of-bounds"
        message = f"The host touches byte {address - allocation.base:,} of {allocation.name}. {allocation.story}"
    context.report.finding(kind, message, [context.report.line_of(context.call.stack)])


def _resources(toolchain: Toolchain, report: Report, kernel: Kernel) -> Resources:
    if kernel.resources is None:
        kernel.resources = toolchain.resources_of(kernel.binary.text, kernel.symbol)
    if kernel.resources is None:
        if report.is_new("registers") and not kernel.is_from_a_library:
            report.note("note", f"Only ptxas can count registers, so each kernel is taken to use {_ASSUMED_REGISTERS}.")
        kernel.resources = Resources(_ASSUMED_REGISTERS, 0, *map(kernel.program.bytes_in, ("local", "shared")))
    return kernel.resources


def _sum_up(context: Context, status: int, reads_a_clock: bool) -> None:
    report = context.report
    if context.unprinted:
        lost = "".join(context.unprinted[:3]).encode(errors="replace").decode()[:300].rstrip()
        message = "The program ended without waiting for a kernel that printed, so a GPU would lose that output."
        report.note("warning", f"{message} Call cudaDeviceSynchronize() before main returns. It began:")
        report.say(lost)
    if status == 0:
        _report_leaks(context)
    elif status < 0 and not report.findings:
        report.note("error", f"The program was ended by {signal.Signals(-status).name}.")
    launched = [each for each in context.kernels.values() if each.launches]
    if launched and (context.has_timed or reads_a_clock or any(each.binary.reads_a_clock for each in launched)):
        report.note("note", "This ran on the simulator, so any time or rate that it printed is no GPU's.")
    if report.findings:
        report.say(f"kernellab: {count_of(report.findings, 'finding')}.")


def _report_leaks(context: Context) -> None:
    """They are no findings, since the driver frees everything when a program ends."""
    leaked = [each for each in context.allocations.live.values() if not each.is_variable]
    context.report.look_up(address for each in leaked for address in each.stack)
    by_line = defaultdict[int | None, list[Allocation]](list)
    for allocation in leaked:
        by_line[context.report.line_of(allocation.stack)].append(allocation)
    for line, here in list(by_line.items())[:_SHOWN_LEAKS]:
        names = ", ".join(dict.fromkeys(each.name for each in here[:8]))
        what = (
            f"{names} ({sum(each.size for each in here):,} bytes{f' in {len(here):,} allocations' if here[1:] else ''})"
        )
        context.report.say(f"{place(line) or 'kernellab'}: leak: The program never frees {what}.")
    if len(by_line) > _SHOWN_LEAKS:
        context.report.say(f"kernellab: leak: It leaks memory from {len(by_line) - _SHOWN_LEAKS:,} more lines.")
