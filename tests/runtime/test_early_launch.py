"""Programmatic dependent launch."""

import ctypes
import struct
from types import SimpleNamespace

import numpy as np

from kernellab import cp
from kernellab.runtime import driver
from kernellab.runtime.graphs import GraphArena
from kernellab.runtime.kernel import Kernel, Source
from kernellab.sim import Geometry

SHIFT = """
#include "overlap.cuh"
// launch: grid = ceil_div(n, 256), block = 256
extern "C" __global__ void shift(int* out, const int* x, int n, int add) {
    let_next_kernel_start();
    wait_for_previous_kernel();
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[(i + 300) % n] + add;
}
"""


def test_a_chain_of_early_launches_keeps_its_order_and_so_does_its_graph():
    kernel, arena = Kernel(Source(SHIFT), "shift"), GraphArena()
    kernel.starts_early = True
    a, b = cp.arange(4000, dtype=np.int32), cp.empty(4000, np.int32)

    def chain():
        for _ in range(3):
            kernel.run(b, a, a.size, 1)
            kernel.run(a, b, a.size, 2)

    chain()
    graph = arena.capture(chain)
    graph.launch()
    np.testing.assert_array_equal(a.get(), np.roll(np.arange(4000), -12 * 300) + 18)


def test_the_driver_is_given_cuda_hs_layout(monkeypatch):
    def launch(config, function, arguments, extra):
        *fields, attributes, count = struct.unpack("7IPPI", ctypes.string_at(config, 52))
        assert (fields, count, function.value, extra) == ([5, 6, 1, 64, 1, 1, 2048, 2**40], 1, 2**41, None)
        assert struct.unpack("i4xi", ctypes.string_at(attributes, 12)) == (6, 1)
        addresses = ctypes.cast(arguments, ctypes.POINTER(ctypes.c_void_p))
        given = b"".join(ctypes.string_at(addresses[i], size) for i, size in enumerate((8, 4, 8)))
        assert struct.unpack("=Qfii", given) == (x.data.ptr, 0.5, 0, 7)
        return 0

    x, pair = cp.empty(1, np.float32), np.array([(0, 7)], "i4, i4")
    monkeypatch.setattr(driver, "library", lambda: SimpleNamespace(cuLaunchKernelEx=launch))
    assert driver.launch_early(2**41, Geometry.of((5, 6), 64, 2048), 2**40, [x, np.float32(0.5), pair]) == 0
