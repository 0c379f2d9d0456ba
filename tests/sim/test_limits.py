"""What the simulator refuses, and how it ends what would never end."""

import _thread
import random
import re
import signal
import threading
from functools import partial

import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.errors import (
    ArgumentValueError,
    CompileError,
    FormatError,
    KernelLabError,
    LaunchError,
    UnsupportedError,
)
from kernellab.runtime.kernel import Source
from kernellab.sim import Geometry, Module, address_of


@pytest.mark.parametrize(
    ("grid", "block", "shared", "error", "message"),
    [
        (1, (64, 32), 0, LaunchError, "at most 1024 threads"),
        (0, 32, 0, LaunchError, "grid's x dimension"),
        ((1, 70000), 32, 0, LaunchError, "grid's y dimension"),
        (2.0, 32, 0, LaunchError, "use //"),
        (1, 32, 50000, LaunchError, "shared memory"),
        (2**30, 1024, 0, UnsupportedError, "too large for the simulator"),
    ],
)
def test_impossible_launches_are_refused(cuda, grid, block, shared, error, message):
    with pytest.raises(error, match=message):
        kl.profile(cuda("__global__ void k() {}"), grid, block, (), shared)


def test_geometry_fills_in_missing_dimensions():
    assert Geometry.of(np.int64(3), (4, 5)) == Geometry((3, 1, 1), (4, 5, 1))


def test_truncated_ptx_is_refused():
    text = Source("__global__ void k(float* x) { x[threadIdx.x] = 1; }").compile("compute_80").ptx
    with pytest.raises(FormatError, match="not PTX that the simulator can read"):
        Module(text[: text.index("st.global") + 15])


def test_more_shared_memory_needs_an_opt_in(cuda):
    kernel = cuda("""__global__ void k(int* x) {
        extern __shared__ int s[];
        s[24999 - threadIdx.x] = 7; __syncthreads(); x[threadIdx.x] = s[24998 + threadIdx.x];
    }""")
    x = cp.zeros(2, np.int32)
    with pytest.raises(LaunchError, match="max_dynamic_shared_size_bytes"):
        kernel(1, 2, (x,), 100_000)
    kernel.max_dynamic_shared_size_bytes = 100_000
    kernel(1, 2, (x,), 100_000)
    assert x.tolist() == [7, 7]
    with pytest.raises(LaunchError, match="No GPU"):
        kernel(1, 2, (x,), 300_000)


def test_a_raw_modules_constant_memory_is_filled_as_in_cupy():
    source = '__constant__ float table[2];\nextern "C" __global__ void k(float* x) { *x = table[0] * table[1]; }'
    module, x = cp.RawModule(code=source), cp.zeros(1, np.float32)
    cp.ndarray((2,), np.float32, module.get_global("table"))[...] = cp.asarray([3, 5], np.float32)
    module.get_function("k")((1,), (1,), (x,))
    assert x.tolist() == [15]


def test_the_host_fills_constant_memory(cuda):
    kernel = cuda("__constant__ float table[4];\n__global__ void k(float* x) { x[threadIdx.x] = table[threadIdx.x]; }")
    kernel.set_variable("table", np.array([1, 2, 3], np.float32))
    for launch in (kernel, partial(kl.profile, kernel)):
        launch(1, 4, (x := cp.ones(4, np.float32),))
        assert x.tolist() == [1, 2, 3, 0]
    with pytest.raises(ArgumentValueError, match="holds 16 bytes, and got 24 bytes of float64"):
        kernel.set_variable("table", np.ones(3))
    with pytest.raises(ArgumentValueError, match="no __device__ or __constant__ variable named `tabel`"):
        kernel.set_variable("tabel", np.ones(1))


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ('asm volatile("mov.u32 %0, %%pm0;" : "=r"(x[1]));', "%pm0"),
        ("x[1] = tex1Dfetch<int>(x[0], 0);", "tex"),
        ('asm volatile("multimem.st.f32 [%0], 0f00000000;" :: "l"(x));', "multimem"),
        (
            'asm("cp.async.bulk.tensor.3d.global.shared::cta.im2col_no_offs.bulk_group [%0, {%1, %1, %1}], [%1];"'
            ' :: "l"(x), "r"(x[0]));',
            "im2col",
        ),
    ],
)
def test_what_the_simulator_lacks_is_refused_by_name_and_line(cuda, statement, named):
    kernel = cuda(f"// needs: sm_90\n__global__ void k(int* x) {{\n{statement}\n}}")
    with pytest.raises(UnsupportedError, match=f"Line 3: .*{named}"):
        kl.profile(kernel, 1, 32, (cp.zeros(2, np.int32),))


def test_an_estimate_refuses_a_texture(cuda):
    kernel = cuda("__global__ void k(int* x) {\nx[1] = tex1Dfetch<int>(x[0], threadIdx.x);\n}")
    with pytest.raises(UnsupportedError, match=r"Line 2: .*tex.* only in a whole program"):
        kl.estimate(kernel, 1, 32, (cp.zeros(2, np.int32),))


def test_endless_recursion_names_its_line(cuda):
    kernel = cuda("""__device__ int f(int* x, int n) { return n < 0 ? 0 : x[f(x, n + *x) & 1] / n; }
        __global__ void k(int* x) { x[1] = f(x, 1); }""")
    with pytest.raises(UnsupportedError, match=r"Line 1: .* Does this recursion ever end"):
        kl.profile(kernel, 1, 1, (cp.ones(2, np.int32),))


def test_too_long_a_source_is_refused_unread():
    with pytest.raises(CompileError, match="at most 1,000,000"):
        Source("int x;" * 200_000)


def test_an_interrupt_stops_a_launch_and_the_kernel_still_works(cuda, request):
    # A job that a shell starts in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, inherited))
    kernel = cuda("__global__ void k(volatile int* x) { while (x[0]) x[1 + threadIdx.x] += 1; x[1] = -1; }")
    x = cp.ones(2, np.int32)
    kl.profile(kernel, 1, 1, (cp.zeros(2, np.int32),))
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        kernel.simulate(Geometry.of(1, 1), [x])
    x[0] = 0
    kl.profile(kernel, 1, 1, (x,))
    assert x.tolist() == [0, -1]


def test_printf_formats_each_threads_values(cuda, capsys):
    kernel = cuda(
        "__global__ void k(size_t n) {"
        '    printf("%d%% %5.2f %llu %s\\n", -int(threadIdx.x), threadIdx.x / 4.0f, n, "ok"); }'
    )
    kl.profile(kernel, 1, 2, (2**40,))
    assert capsys.readouterr().out == "0%  0.00 1099511627776 ok\n-1%  0.25 1099511627776 ok\n"


def test_mutated_ptx_runs_or_gets_one_of_our_errors():
    text = (
        Source("""extern "C" __global__ void k(float* x) {
        __shared__ float s[32];
        s[threadIdx.x] = expf(x[threadIdx.x]); __syncthreads();
        for (int i = 0; i < x[32]; ++i) atomicAdd(x + 33, __shfl_xor_sync(~0u, s[i], 1));
    }""")
        .compile("compute_80")
        .ptx
    )
    pieces, refused = re.findall(r"\s+|[%$\w]+|.", re.sub(r"//.*|\.loc.*", "", text)), 0
    for seed in range(400):
        draw, mutant, x = random.Random(seed), list(pieces), np.ones(34, np.float32)
        for place in draw.sample([i for i, piece in enumerate(pieces) if piece.strip()], draw.randint(1, 2)):
            mutant[place] = draw.choice(["", "{", "9" * 30, "\0", draw.choice(pieces), draw.choice(pieces)])
        try:
            program = Module("".join(mutant)).program("k")
            program.launch(Geometry.of(1, 32), [np.uint64(address_of(x)).tobytes()], step_limit=20_000)
        except KernelLabError as error:
            refused += 1
            assert "bug in Kernel Lab" not in str(error), seed
    assert refused > 250
