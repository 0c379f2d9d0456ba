"""Corners in which the PTX ISA differs from what NumPy or a lockstep warp would do. A GPU runs these too."""

from fractions import Fraction

import numpy as np
import pytest

import kernellab as kl
from kernellab import cp

THREAD = np.arange(64)
LANE = THREAD % 32
FLOAT, TOP = np.float32, 2**63


@pytest.fixture
def bits(cuda):
    """The bits of an expression in a, b and c, which the compiler cannot see."""

    def run(expression, *columns, dtype=FLOAT):
        name = "float" if dtype == FLOAT else "double"
        kernel = cuda(f"""#include <cuda_fp16.h>\n#include <cuda_bf16.h>
            __global__ void k(size_t* out, const {name}* x) {{
                const auto a = x[3 * threadIdx.x], b = x[3 * threadIdx.x + 1], c = x[3 * threadIdx.x + 2];
                const auto result = {expression};
                size_t word = 0;
                memcpy(&word, &result, sizeof(result));
                out[threadIdx.x] = word;
            }}""")
        x = np.stack(np.broadcast_arrays(*map(np.atleast_1d, (*columns, 0, 0)[:3])), axis=1).astype(dtype)
        kernel(1, len(x), (out := cp.empty(len(x), np.uint64), cp.asarray(x)))
        return out.tolist()

    return run


def bits_of(*values, dtype=FLOAT):
    return np.array(values, dtype).view(f"u{np.dtype(dtype).itemsize}").tolist()


@pytest.mark.parametrize(
    ("expression", "operands", "expected"),
    [
        ("fmaf(a, b, c)", (1 + 2**-12, 1 + 2**-12, 2**-60), bits_of(1 + 2**-11 + 2**-23)),
        ("fmaf(a, b, c)", (1 + 2**-12, 1 + 2**-12, [0, -(2**-60)]), bits_of(1 + 2**-11, 1 + 2**-11)),
        (
            "fmaf(a, b, c)",
            (2**-75 * (1 + 2**-23), 2**-75 * (1 - 2**-23), 2**-127 + 2**-149),
            bits_of(2**-127 + 2**-149),
        ),
        ("__fmaf_ru(a, b, c)", (1, 1, 2**-80), bits_of(1 + 2**-23)),
        ("__fmaf_rz(a, b, c)", (1, 1, -(2**-80)), bits_of(1 - 2**-24)),
        ("__hfma(__nv_bfloat16(a), __nv_bfloat16(b), __nv_bfloat16(c))", (1 + 2**-4, 1 + 2**-4, 2**-40), [0x3F91]),
        ("fminf(a, b)", ([0.0, -0.0], [-0.0, 0.0]), bits_of(-0.0, -0.0)),
        ("fmaxf(a, b)", ([0.0, -0.0], [-0.0, 0.0]), bits_of(0.0, 0.0)),
        ("__hmin(__half(a), __half(b))", ([0.0, -0.0], [-0.0, 0.0]), [0x8000, 0x8000]),
        ("__hmax_nan(__half(a), __half(b))", ([0.0, -0.0], [-0.0, 0.0]), [0, 0]),
        ("__saturatef(a)", ([-0.0, np.nan],), [0, 0]),
        ("__float2ll_rz(a)", (np.nan,), [TOP]),
        ("__float2ull_rn(a)", (np.nan,), [TOP]),
        ("__float2int_rz(a)", (np.nan,), [0]),
        ("__double2int_rz(double(a) + b)", (np.nan,), [2**31]),
        ("__double2uint_rz(double(a) + b)", (np.nan,), [2**31]),
        ("__fdividef(a, b)", ([2e38, 2e38, 6], [2e38, -2e38, 2]), bits_of(0.0, -0.0, 3)),
        ("int(isnan(__fdividef(a, b)))", (np.inf, 2e38), [1]),
    ],
)
def test_values(bits, expression, operands, expected):
    assert bits(expression, *operands) == expected


def test_a_fused_multiply_add_in_double_rounds_once(bits, rng):
    a, b = (np.append(1 + rng.integers(1, 2**12, 250) * 2.0**-27, edge) for edge in ([1e308, 1e-160], [3, 1e-160]))
    c = np.append(rng.choice([-1, 0, 1], 250) * 2.0**-130, [-1.7e308, -1e-320])
    exact = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)]
    assert bits("fma(a, b, c)", a, b, c, dtype=np.float64) == bits_of(*exact, dtype=np.float64)


def test_only_a_global_atomic_add_flushes_subnormals(cuda):
    kernel = cuda("""__global__ void k(float* out, float tiny) {
        __shared__ float s;
        if (threadIdx.x == 0) s = 0;
        __syncthreads();
        atomicAdd(&s, tiny);
        atomicAdd(out, tiny);
        __syncthreads();
        if (threadIdx.x == 0) out[1] = s;
    }""")
    kernel(1, 64, (out := cp.zeros(2, FLOAT), 2.0**-140))
    assert out.get().view(np.uint32).tolist() == bits_of(0, 2.0**-134)


def run_on_two_warps(cuda, body):
    kernel = cuda(f"""
        __global__ void k(int* out, int zero) {{ const int t = threadIdx.x, lane = t % 32; int v = t, p;
        {body}
    }}""")
    assert kl.sanitize(kernel, 1, 64, (cp.zeros(128, np.int32), 0)) == []
    kernel(1, 64, (out := cp.zeros(128, np.int32), 0))
    return out.get()[:64]


BUTTERFLY = "for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "if (t % 2) { out[64 + t] = 1; out[t] = __shfl_xor_sync(~0u, t + 100, 1); }"
            "else { out[t] = 3 * __shfl_xor_sync(~0u, t, 1); }",
            np.where(THREAD % 2, 1, 3) * ((THREAD ^ 1) + np.where(THREAD % 2, 0, 100)),
        ),
        (
            f"if (lane < 5) {{ v = 1; {BUTTERFLY} out[t] = v; }} else {{ v = 2; {BUTTERFLY} out[t] = -v; }}",
            np.where(LANE < 5, 59, -59),
        ),
        (
            "switch (lane % 3) { case 0: v = __popc(__ballot_sync(~0u, true)); break;"
            "case 1: v = __ballot_sync(~0u, false) & 7; break; default: v = -__popc(__ballot_sync(~0u, lane == 2)); }"
            "out[t] = v;",
            np.choose(LANE % 3, [12, 5, -12]),
        ),
        (
            "if (lane < 16) v = __shfl_xor_sync(~0u, t, 16); out[64 + t] = v;"
            "if (lane >= 16 + zero) v = __shfl_xor_sync(~0u, t, 16); out[t] = v;",
            THREAD ^ 16,
        ),
        ("if (lane >= 20) return; out[t] = __match_all_sync(~0u, zero, &p) + p;", np.where(LANE < 20, 2**20, 0)),
        ("out[t] = t % 2 ? 12 / (t % 2 + zero) : 7;", np.where(THREAD % 2, 12, 7)),
    ],
)
def test_lanes_meet_at_any_instruction_of_the_same_kind(cuda, body, expected):
    np.testing.assert_array_equal(run_on_two_warps(cuda, body), expected)


def findings_of(cuda, *lines):
    """The first of `lines` is line 2."""
    start = (
        "__global__ void k(float* out, const float* x, int zero) { __shared__ float s[32]; const int t = threadIdx.x;"
    )
    kernel = cuda("\n".join([start, *lines, "}"]))
    found = kl.sanitize(kernel, 1, 32, (cp.zeros(32, FLOAT), cp.ones(32, FLOAT), 0))
    return [(each.kind, each.line) for each in found]


@pytest.mark.parametrize(
    "operation",
    [
        "__ballot_sync(~0u, x[t] > 3)",
        "__shfl_xor_sync(~0u, t, 1)",
        "__match_any_sync(~0u, t)",
        "__any_sync(__activemask(), t)",
    ],
)
def test_only_syncwarp_orders_the_memory_of_a_warp(cuda, operation):
    before, after = f"s[t] = x[t]; const unsigned got = {operation};", "out[t] = s[31 - t] + got;"
    assert findings_of(cuda, before, after) == [("race", 3)]
    assert findings_of(cuda, before, "__syncwarp();", after) == []


@pytest.mark.parametrize(
    "arms",
    [
        ("__shfl_xor_sync(~0u, t, 1)", "__shfl_down_sync(~0u, t, 1)"),
        ("__shfl_xor_sync(~0u, t, 1)", "__shfl_xor_sync(~1u, t, 1)"),
        ("__ballot_sync(~0u, t)", "__any_sync(~0u, t)"),
    ],
)
def test_operations_of_two_kinds_or_masks_never_meet(cuda, arms):
    (found,) = findings_of(cuda, f"if (t < 16) out[t] = {arms[0]};", f"else s[t] = {arms[1]};", "out[t] += s[t];")
    assert found[0] == "divergent-barrier"


def test_a_skipped_shuffle_is_blamed_though_a_later_one_meets_it(cuda):
    lines = "float v = x[t];", "if (t < 20) v += __shfl_xor_sync(~0u, v, 1);", "out[t] = __shfl_xor_sync(~0u, v, 2);"
    assert findings_of(cuda, *lines) == [("divergent-barrier", 3)]


@pytest.mark.parametrize("after", ["sum += __shfl_xor_sync(~0u, sum, 1);", "__syncthreads();", "__syncwarp();"])
@pytest.mark.parametrize(
    "loop", ["while (t < 20 + zero) sum += x[t];", "for (int c = t; c < 20; c *= 1 + zero) s[t] += 1;"]
)
def test_an_endless_loop_is_blamed_and_not_what_waits_for_it(cuda, loop, after):
    assert findings_of(cuda, "float sum = s[t] = 0;", loop, after, "out[t] = sum + s[t];") == [("step-limit", 3)]


@pytest.mark.parametrize(
    "use", ["out[t] = q;", "out[q] = 1;", "if (q) out[t] = 1;", "s[t] = q; __syncwarp(); out[t] = s[t ^ 1];"]
)
@pytest.mark.parametrize("quotient", ["t / zero", "t % (t + zero)", "size_t(t) / size_t(zero)"])
def test_an_integer_divided_by_0_is_a_finding_if_it_is_used(cuda, quotient, use):
    assert ("division-by-zero", 2) in findings_of(cuda, f"const int q = {quotient};", use)


@pytest.mark.parametrize(("name", "dtype"), [("ll2double", "f8"), ("ll2float", "f4"), ("ull2double", "f8")])
def test_a_64_bit_integer_is_rounded_once_in_each_direction(cuda, name, dtype):
    whole = [2**53 + 1, 2**62 + 2**38 + 1, 2**62 + 2**38, 2**63 - 1, 12345]
    whole += [2**64 - 1025] if name[0] == "u" else [-each for each in whole]
    stores = "".join(f"out[4 * t + {i}] = __{name}_{mode}(x[t]);" for i, mode in enumerate(["rd", "ru", "rz", "rn"]))
    kernel = cuda(
        f"__global__ void k(double* out, const void* p) {{ int t = threadIdx.x; auto x = (long long*)p; {stores} }}"
    )
    out = cp.zeros((len(whole), 4))
    kernel(1, len(whole), (out, cp.asarray(np.array([each % 2**64 for each in whole], np.uint64))))
    for exact, got in zip(whole, out.tolist(), strict=True):
        step = 2 ** max(abs(exact).bit_length() - 1 - np.finfo(dtype).nmant, 0)
        down, up = exact // step * step, -(-exact // step) * step
        nearest = min(down, up, key=lambda each: (abs(each - exact), each // step % 2))
        assert list(map(int, got)) == [down, up, down if exact > 0 else up, nearest]


def test_half_of_a_pair_may_be_thrown_away_in_a_kernel_with_atomics(cuda):
    kernel = cuda(
        """__global__ void k(unsigned* out, size_t both) {
            unsigned high;
            asm("mov.b64 {_, %0}, %1;" : "=r"(high) : "l"(both));
            atomicAdd(out, high);
        }"""
    )
    kernel(1, 2, (out := cp.zeros(1, np.uint32), np.uint64(5 << 32 | 9)))
    assert out.tolist() == [10]


@pytest.mark.parametrize(("name", "expected"), [("min", [0, 0, 3]), ("max", [0, 4, 5])])
def test_an_integer_extremum_may_clamp_at_zero(on_hopper, cuda, name, expected):
    kernel = cuda(f"""// needs: sm_90
        __global__ void k(int* a, const int* b) {{
            asm("{name}.relu.s32 %0, %0, %1;" : "+r"(a[threadIdx.x]) : "r"(b[threadIdx.x]));
        }}""")
    kernel(1, 3, (a := cp.array([-2, -1, 5], np.int32), cp.array([-7, 4, 3], np.int32)))
    assert a.tolist() == expected
