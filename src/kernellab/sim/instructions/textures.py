"""Reading a texture. Each texel is an ordinary load, so the sanitizer and the profiler see it as one."""

import numpy as np

from kernellab.errors import UnsupportedError
from kernellab.sim import ptx
from kernellab.sim.access import Access
from kernellab.sim.findings import Finding
from kernellab.sim.instructions.table import Operation, decodes, typed
from kernellab.sim.ptx import DTYPES, Instruction, Value
from kernellab.sim.threads import Threads

_AXES = {"1d": 1, "2d": 2, "3d": 3}


@decodes("tex")
def sample(instruction: Instruction) -> Operation | None:
    axes = _AXES.get(instruction.modifiers[0])
    if axes is None or len(instruction.operands) != 2 or instruction.types[0] not in ("u32", "s32", "f32"):
        return None
    targets, source = ptx.members(instruction.operands[0]), instruction.operands[1]
    if len(targets) != 4 or not isinstance(source, ptx.Address):
        return None
    result_type, coordinate_type = instruction.types

    def run(threads: Threads, handles: Value, *coordinates: Value) -> list[Value]:
        results = np.zeros((4, threads.count), DTYPES[result_type])
        for handle in np.unique(handles).tolist():
            chosen = threads.broadcast(handles == handle)
            places = [threads.broadcast(each)[chosen] for each in coordinates]
            texels = _texels(threads.subset(chosen), handle, places, instruction)
            results[: len(texels), chosen] = texels.view(results.dtype)
        return list(results)

    inputs = typed([source.base, *source.coordinates[:axes]], "u64", coordinate_type)
    # An estimate runs what `is_refused`, and so refuses this too, since it is never of a whole program.
    outputs = typed(targets, result_type)
    return Operation(run, outputs, inputs, True, steps=100, addresses=len(inputs), is_refused=True)


def _texels(threads: Threads, handle: int, coordinates: list[np.ndarray], instruction: Instruction) -> np.ndarray:
    memory, line = threads.memory, instruction.line
    if memory.host.textures is None:
        raise UnsupportedError(
            f"Line {line}: the simulator supports the instruction `{instruction}` only in a whole program."
        )
    if (texture := memory.host.textures.get(handle)) is None:
        fault = "reads a texture that was never created or bound, or has been destroyed or unbound"
        memory.report.stop(Finding("out-of-bounds", line, f"{threads.chunk.describe(threads.ids[0])} {fault}."))
    access = Access("load", texture.dtype, texture.channels, line)
    return texture.sample(coordinates, lambda chosen, at: np.array(memory.load(threads.subset(chosen), access, at)))
