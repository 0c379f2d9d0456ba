"""A launch that is replayed leaves what running it would have left."""

import numpy as np
import pytest

from kernellab import sim
from kernellab.program import launching
from kernellab.program.building import build
from kernellab.program.options import Options
from kernellab.program.replays import Recorder
from kernellab.program.serving import simulate
from kernellab.program.toolchains import Clang, Nvcc
from kernellab.runtime import clang

SOURCE = """#include <cstdio>
#include <string>
__global__ void evens(int* y, const int* x) { if (threadIdx.x % 2 == 0) y[threadIdx.x] = x[0]; }
__global__ void add(int* y) { y[threadIdx.x] += 1; }
__constant__ int factor;
__global__ void scaled(int* y) { y[threadIdx.x] = factor; }
__global__ void say() { printf("said "); }
int main(int, char** argv) {
    const std::string how = argv[1];
    static int registered[2];
    int *x, *y, *kept = nullptr;
    cudaMallocManaged(&x, 8), cudaMallocManaged(&y, 8);
    if (how == "registered") cudaHostRegister(registered, 8, 0), cudaHostGetDevicePointer(&x, registered, 0);
    for (int i = 0; i < 5; ++i) {
        int* scratch;
        cudaMalloc(&scratch, 8);
        (how == "registered" ? registered : x)[0] = 7 + i / 3;
        if (how == "output" || how == "registered") y[0] = y[1] = i, evens<<<1, 2>>>(y, x);
        if (how == "in place") add<<<1, 2>>>(y);
        if (how == "scratch") add<<<1, 2>>>(scratch), cudaMemcpy(y, scratch, 8, cudaMemcpyDefault);
        if (how == "flushed" || how == "overwritten" || how == "changed") {
            static int *in, *out;
            const int nine = 9;
            if (!in) cudaMalloc(&in, 8), cudaMalloc(&out, 8);
            cudaMemset(in, 0, 8);
            if (how == "changed" && i == 3) add<<<1, 1>>>(in);
            if (how == "overwritten") cudaMemcpy(out, &nine, 4, cudaMemcpyDefault);
            evens<<<1, 2>>>(out, in), evens<<<1, 2>>>(out, in);
            if (how == "changed" && i == 1) cudaMemcpy(in, &nine, 4, cudaMemcpyDefault), evens<<<1, 2>>>(out, in);
            cudaMemcpy(y, out, 8, cudaMemcpyDefault);
        }
        if (const int now = i / 3; how == "constant") cudaMemcpyToSymbol(factor, &now, 4), scaled<<<1, 2>>>(y);
        if (how == "stale" && kept) add<<<1, 2>>>(kept);
        if (how == "printing") say<<<1, 1>>>();
        cudaFree(kept = scratch);
        printf("%d%d ", y[0], y[1]);
    }
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (file := tmp_path_factory.mktemp("replays") / "main.cu").write_text(SOURCE)
    toolchain = Clang() if clang.is_chosen() else Nvcc()
    return build(Options((file,)), toolchain), toolchain


@pytest.mark.parametrize(
    ("how", "printed", "simulated"),
    [
        ("output", "70 71 72 83 84 ", 2),
        ("registered", "70 71 72 83 84 ", 2),
        ("in place", "11 22 33 44 55 ", 5),
        ("scratch", "11 " * 5, 2),
        ("flushed", "00 " * 5, 1),
        ("overwritten", "00 " * 5, 1),
        ("changed", "00 90 00 10 00 ", 6),
        ("constant", "00 00 00 11 11 ", 2),
        ("printing", "said 00 " * 5, 5),
        ("stale", "00 " * 5, 1),
    ],
)
@pytest.mark.parametrize("slow_seconds", [-np.inf, np.inf], ids=["slow", "quick"])
def test_a_launch_runs_again_only_if_it_might_do_something_else(
    program, monkeypatch, capfd, how, printed, simulated, slow_seconds
):
    launches, launch = [], sim.Program.launch
    monkeypatch.setattr(sim.Program, "launch", lambda *given, **named: launches.append(launch(*given, **named)))
    monkeypatch.setattr(launching, "_SECONDS_TO_REMEMBER", slow_seconds)
    status = simulate(*program, [how], sanitize=True, profile=False)
    said = capfd.readouterr()
    assert (said.out, len(launches)) == (printed, simulated)
    assert status == ("reads freed memory" in said.err) == (how == "stale")


def test_a_launch_on_hundreds_of_megabytes_is_replayed(tmp_path, monkeypatch, capfd):
    (file := tmp_path / "main.cu").write_text("""#include <cstdio>
    constexpr int N = 80'000'000;
    __global__ void last(int* y, const int* x) { *y = x[N - 1]; }
    int main() {
        int *x, *y;
        cudaMalloc(&x, 4 * N), cudaMallocManaged(&y, 4);
        for (int i = 0; i < 6; ++i) {
            if (i == 5) cudaMemset(x + N - 1, 1, 1);
            last<<<1, 1>>>(y, x), cudaDeviceSynchronize(), printf("%d", *y);
        }
    }""")
    launches, launch = [], sim.Program.launch
    monkeypatch.setattr(sim.Program, "launch", lambda *given, **named: launches.append(launch(*given, **named)))
    monkeypatch.setattr(launching, "_SECONDS_TO_REMEMBER", -np.inf)
    toolchain = Clang() if clang.is_chosen() else Nvcc()
    assert simulate(build(Options((file,)), toolchain), toolchain, [], sanitize=True, profile=False) == 0
    assert (capfd.readouterr().out, len(launches)) == ("000001", 3)  # the first shows that it is worth recording


def test_launches_on_the_parts_of_an_array_are_recorded_only_once_they_repeat(tmp_path, monkeypatch, capfd):
    (file := tmp_path / "main.cu").write_text("""#include <cstdio>
    __global__ void set(int* y) { *y = 7; }
    int main() {
        int* y;
        cudaMallocManaged(&y, 5 * 4);
        for (int i = 0; i < 20; ++i) set<<<1, 1>>>(y + i % 5);
        printf("%d", y[4]), cudaFree(y);
    }""")
    recorded, outcome = [], Recorder.outcome
    monkeypatch.setattr(Recorder, "outcome", lambda *given: recorded.append(found := outcome(*given)) or found)
    monkeypatch.setattr(launching, "_SECONDS_TO_REMEMBER", -np.inf)
    toolchain = Clang() if clang.is_chosen() else Nvcc()
    assert simulate(build(Options((file,)), toolchain), toolchain, [], sanitize=True, profile=False) == 0
    assert (capfd.readouterr().out, list(map(bool, recorded))) == ("7", [True] * 2 + [False] * 3 + [True] * 3)
