"""What each PTX instruction does. A module registers a decoder for each opcode of its family."""

from kernellab.sim.instructions import (  # noqa: F401 (imported for their decoders)
    async_copy,
    atomics,
    barriers,
    bits,
    bulk_copies,
    calling,
    conversions,
    float8,
    floating,
    integer,
    loads,
    mbarriers,
    printing,
    tensor_cores,
    textures,
    video,
    warp,
    wgmma,
)
from kernellab.sim.instructions.table import Operation, decode

__all__ = ["Operation", "decode"]
