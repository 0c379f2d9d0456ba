"""Registering a program's device code. The compiler calls those named __cuda."""

import struct
from functools import cache

from kernellab.program.allocations import Allocation
from kernellab.program.api.table import Dim3, Handle, Pointer, Size, api
from kernellab.program.context import Context, Kernel
from kernellab.program.modules import Binary, Unit
from kernellab.program.statuses import Status
from kernellab.sim.ptx import Variable


@api("__cudaRegisterFatBinary", is_plain=True)
def register_binary(context: Context, wrapper: Pointer) -> int:
    return context.new_handle(Unit(context.allocations, context.heap).add(_ptx_in(context, wrapper)))


@api("kernellabRegisterRelocatable", is_plain=True)
def register_relocatable(context: Context, wrapper: Pointer) -> int:
    return context.new_handle(context.relocatable.add(_ptx_in(context, wrapper)))


def _ptx_in(context: Context, wrapper: int) -> str:
    """The fat binary is a header of 16 bytes, and entries of which ours has one: PTX that is not compressed."""
    (address,) = context.process.get(wrapper + 8, "Q")
    content = context.process.read(address + 16, *context.process.get(address + 8, "Q")).tobytes()
    return content[content.find(b".version") :].partition(b"\0")[0].decode(errors="surrogateescape")


@api("__cudaRegisterFunction", is_plain=True)
def register_function(context: Context, binary: Handle, on_host: Pointer, symbol: Pointer) -> None:
    context.kernels.setdefault(on_host, Kernel(context.look_up(Binary, binary), context.process.text(symbol)))


@api("__cudaRegisterVar", is_plain=True)
def register_variable(
    context: Context, handle: Handle, on_host: Pointer, _: Pointer, name: Pointer, is_extern: int, size: Size
) -> None:
    binary, symbol = context.look_up(Binary, handle), context.process.text(name)

    @cache
    def allocation() -> Allocation:
        if not (found := binary.module.variable(symbol)):
            found = binary.module.place(Variable(symbol, "global", size))
        return found

    context.symbols[on_host] = allocation


@api("__cudaRegisterManagedVar", is_plain=True)
def register_managed_variable(
    context: Context, handle: Handle, pointer: Pointer, _: Pointer, name: Pointer, is_extern: int, size: Size
) -> None:
    context.look_up(Binary, handle).managed[context.process.text(name)] = pointer
    register_variable(context, handle, pointer, 0, name, is_extern, size)


@api("__cudaRegisterFatBinaryEnd", is_plain=True)
def finish_registering(context: Context, binary: Handle) -> None:
    for pointer in context.look_up(Binary, binary).managed.values():
        variable = context.symbols.pop(pointer)
        context.symbols[variable().base] = variable
        context.process.put(pointer, "Q", variable().base)


@api("__cudaInitModule", is_plain=True)
def nothing_to_do(context: Context) -> int:
    return True


@api("__cudaPushCallConfiguration", is_plain=True)
def push_configuration(context: Context, grid: Dim3, block: Dim3, shared_bytes: Size, stream: Handle) -> None:
    packed = struct.pack("=6I2Q", *grid, *block, shared_bytes, stream)
    context.configurations[context.call.thread].append((packed, context.call.stack))


@api("__cudaPopCallConfiguration", is_plain=True)
def pop_configuration(context: Context, grid: Pointer, block: Pointer, shared_bytes: Pointer, stream: Pointer) -> int:
    if not (pushed := context.configurations[context.call.thread]):
        return Status.InvalidConfiguration
    packed, context.launch_stacks[context.call.thread] = pushed.pop()
    for result, start, end in ((grid, 0, 12), (block, 12, 24), (shared_bytes, 24, 32), (stream, 32, 40)):
        context.process.write(result, packed[start:end])
    return Status.Success


@api("__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", is_plain=True)
def get_kernel(context: Context, result: Pointer, function: Pointer) -> None:
    context.process.put(result, "Q", function)
