"""The functions of the stand-in runtime. Importing a module adds its own to the table."""

from kernellab.program.api import (
    copies,
    cublas,
    cublas_vectors,
    curand,
    device,
    driver,
    graphs,
    kernels,
    launches,
    memory,
    streams,
    textures,
)
from kernellab.program.api.table import FUNCTIONS, Function

__all__ = [
    "FUNCTIONS",
    "Function",
    "copies",
    "cublas",
    "cublas_vectors",
    "curand",
    "device",
    "driver",
    "graphs",
    "kernels",
    "launches",
    "memory",
    "streams",
    "textures",
]
