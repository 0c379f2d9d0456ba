"""The calls that a kernel makes of the runtime, chiefly to launch other kernels. CUDA calls that dynamic parallelism.

Children run once their parent has ended, which is one of the orders that CUDA allows, or when it waits for them.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kernellab import sim
from kernellab.errors import LaunchError, UnsupportedError
from kernellab.program.context import Context, Kernel, Launch
from kernellab.program.statuses import Status
from kernellab.sim.access import Access
from kernellab.sim.threads import Threads

_PREFIX = "__cudaCDP2"
_TAIL_LAUNCH, _ANY_HANDLE = 3, 0x100  # of streams
_Configuration = tuple[Kernel, tuple[int, ...], tuple[int, ...], int]  # the grid, the block and the shared bytes


class _Caller:
    """One thread, at one call."""

    def __init__(self, thread: Threads, slots: Sequence[int], line: int) -> None:
        self.thread, self.slots, self.line = thread, slots, line
        self.number = thread.chunk.first_thread + int(thread.ids[0])

    def read(self, address: int, size: int) -> bytes:
        access = Access("load", np.dtype(np.uint8), size, self.line, alignment=1)
        (located,) = self.thread.memory.locate(self.thread, access, np.uint64(address))
        return located.region.data[located.start + located.cells(1).item() :][:size].tobytes()

    def argument(self, place: int, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.read(self.slots[1 + place], struct.calcsize(layout)))

    def write(self, address: int, value: np.unsignedinteger) -> None:
        self.thread.memory.store(self.thread, Access("store", value.dtype, 1, self.line), np.uint64(address), [value])


class DeviceRuntime:
    """Serves one launch, and collects its children."""

    def __init__(self, context: Context, parent: Kernel, run: Callable[[Sequence[Launch]], None]) -> None:
        self._context, self._parent, self._run = context, parent, run
        self._launched: list[Launch] = []
        self._tails: list[Launch] = []
        self._configured: dict[int, _Configuration] = {}  # by parameter buffer
        self._last_errors: dict[int, Status] = {}  # by thread
        self._functions: dict[str, Callable[[_Caller], int | np.uint64]] = {
            "GetParameterBufferV2": self._configure,
            "LaunchDeviceV2": self._launch_configured,
            "GetParameterBuffer": lambda caller: self._new_buffer(*caller.argument(1, "Q")),  # clang uses these two
            "LaunchDevice": self._launch_at_once,
            "DeviceSynchronize": self._synchronize,  # from include/removed/wait_in_kernel.h
            "GetLastError": lambda caller: self._last_errors.pop(caller.number, 0),
            "PeekAtLastError": lambda caller: self._last_errors.get(caller.number, 0),
            "GetErrorString": self._error_string,
            "Malloc": self._malloc,
            "Free": self._free,
            "StreamCreateWithFlags": self._create,
            "EventCreateWithFlags": self._create,
            # Children run one after another as they were launched, which keeps the order of every stream and event.
            **dict.fromkeys(("StreamDestroy", "StreamWaitEvent", "EventRecord", "EventDestroy"), lambda _: 0),
        }

    @property
    def children(self) -> list[Launch]:
        """In the order in which they run. Each is followed by its own."""
        return self._launched + self._tails

    def serve(self, function: str, threads: Threads, slots: Sequence[int], line: int) -> bool:
        if not function.startswith(_PREFIX):
            return False
        if (name := function.removeprefix(_PREFIX)) not in self._functions:
            raise UnsupportedError(f"Line {line}: the simulator does not support cuda{name} in a kernel.")
        for place in range(threads.count):
            result = self._functions[name](caller := _Caller(threads.subset(np.array([place])), slots, line))
            caller.write(slots[0], result if isinstance(result, np.uint64) else np.uint32(result))
        return True

    def _new_buffer(self, size: int) -> np.uint64:
        """The compiler's code fills it with the child's arguments."""
        return np.uint64(self._context.parameter_buffers.allocate(size))

    def _configure(self, caller: _Caller) -> np.uint64:
        (function,), (shared_bytes,) = caller.argument(0, "Q"), caller.argument(3, "I")
        kernel = self._kernel_at(function, caller.line)
        buffer = self._new_buffer(sum(each.size + each.alignment for each in kernel.parameters))
        self._configured[int(buffer)] = kernel, caller.argument(1, "3I"), caller.argument(2, "3I"), shared_bytes
        return buffer

    def _kernel_at(self, address: int, line: int) -> Kernel:
        binary, kernels = self._parent.binary, self._context.kernels
        if (symbol := binary.module.function_at(address)) is None or symbol not in binary.module.functions:
            raise UnsupportedError(f"Line {line}: a kernel launches one that none of the program's files defines.")
        known = [each for each in kernels.values() if each.symbol == symbol and each.binary.unit is binary.unit]
        if not known:  # clang does not register an instance of a template that only kernels launch
            return kernels.setdefault(-len(kernels), Kernel(binary, symbol))
        return min(known, key=lambda each: each.binary is not binary)  # a static one is its own file's

    def _launch_configured(self, caller: _Caller) -> int:
        (buffer,), (stream,) = caller.argument(0, "Q"), caller.argument(1, "Q")
        return self._launch(caller, self._configured.pop(buffer), buffer, stream)

    def _launch_at_once(self, caller: _Caller) -> int:
        given = [caller.argument(place, layout) for place, layout in enumerate(("Q", "Q", "3I", "3I", "I", "Q"))]
        (function,), (buffer,), grid, block, (shared_bytes,), (stream,) = given
        return self._launch(caller, (self._kernel_at(function, caller.line), grid, block, shared_bytes), buffer, stream)

    def _launch(self, caller: _Caller, configuration: _Configuration, buffer: int, stream: int) -> int:
        kernel, grid, block, shared_bytes = configuration
        values, end = [], buffer
        for parameter in kernel.parameters:
            end += -end % parameter.alignment
            values.append(caller.read(end, parameter.size))
            end += parameter.size
        self._context.parameter_buffers.free(buffer)
        try:
            geometry = replace(sim.Geometry.of(grid, block), shared_bytes=shared_bytes)
            kernel.program.require_launchable(geometry, geometry.blocks, kernel.shared_opt_in)
        except LaunchError as error:
            status = self._fail(caller, Status.InvalidConfiguration)
            if self._context.report.is_new("child", caller.line):
                self._context.report.note("error", f"The launch returns {status.enumerator}. {error}", [caller.line])
            return status
        child = Launch(kernel, geometry, tuple(values), is_cooperative=False, line_in_parent=caller.line)
        (self._tails if stream == _TAIL_LAUNCH else self._launched).append(child)
        return Status.Success

    def _synchronize(self, _: _Caller) -> int:
        launched, self._launched = self._launched, []
        self._run(launched)
        return self._context.fault

    def _malloc(self, caller: _Caller) -> int:
        address = self._context.heap.allocate(*caller.argument(1, "Q"))
        caller.write(caller.argument(0, "Q")[0], np.uint64(address))
        return Status.Success if address else self._fail(caller, Status.MemoryAllocation)

    def _free(self, caller: _Caller) -> int:
        (address,) = caller.argument(0, "Q")
        if address and not self._context.heap.free(address):
            who = caller.thread.chunk.describe(caller.thread.ids[0])
            message = f"{who} frees a pointer that no kernel's cudaMalloc gave, or that is free already."
            caller.thread.memory.report.add(sim.Finding("out-of-bounds", caller.line, message))
        return Status.Success

    def _fail(self, caller: _Caller, status: Status) -> Status:
        self._last_errors[caller.number] = status
        return status

    def _create(self, caller: _Caller) -> int:
        caller.write(caller.argument(0, "Q")[0], np.uint64(_ANY_HANDLE))
        return Status.Success

    def _error_string(self, caller: _Caller) -> np.uint64:
        (code,) = caller.argument(0, "i")
        text = (Status(code).text if code in list(Status) else "unrecognized error code").encode()
        address = int(self._new_buffer(len(text) + 1))
        region = caller.thread.memory.region_at(address)
        region.data[address - region.base :][: len(text)] = list(text)
        return np.uint64(address)
