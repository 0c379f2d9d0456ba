"""One batched GEMM, in the terms that a kernel needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from kernellab.runtime.arguments import Array

# The bits of `EPILOGUE` in kernels/common/epilogue.cuh.
_ADD_BIAS, _ADD_OLD = 1, 2
ACTIVATIONS = {None: 0, "gelu_tanh": 4, "gelu": 8}


def epilogue_bits(has_bias: bool, activation: str | None, accumulate: bool) -> int:
    return ACTIVATIONS[activation] | (_ADD_BIAS if has_bias else 0) | (_ADD_OLD if accumulate else 0)


class PackedMatrix(ABC):
    """A right operand of `matmul` that is not an array, and has kernels of its own."""

    ndim = 2

    @abstractmethod
    def multiplied(
        self, a: Array, bias: Array | None, activation: str | None, out: Array | None, accumulate: bool
    ) -> Array:
        """`matmul(a, self, ...)`, whose arguments have been checked."""


@dataclass(frozen=True)
class Product:
    """A strided batched GEMM with its epilogue.

    out[i] = activation(a[i] @ b[i] + bias), added to the old out[i] if `accumulate`, for each i below `batch`.

    `out`, `a` and `b` are views of their arrays' first elements, which a kernel takes as pointers. All have one dtype,
    and `out` overlaps no input. Distances count elements, and none is negative. No alignment is promised.

        a[i][row, j] is at i * stride_a + (j * lda + row if transpose_a else row * lda + j)
        b[i][j, col] is at i * stride_b + (col * ldb + j if transpose_b else j * ldb + col)
        out[i][row, col] is at i * stride_out + row * ldc + col

    A leading dimension is at least the length of a stored row. `k` may be 0, but `m`, `n` and `batch` are at least 1,
    and `batch` is at most 65,535, so that it fits any axis of a grid.
    """

    out: Array
    a: Array
    b: Array
    bias: Array | None  # n contiguous elements, for every row of every matrix
    m: int
    n: int
    k: int
    batch: int
    transpose_a: bool
    transpose_b: bool
    lda: int
    ldb: int
    ldc: int
    stride_a: int  # 0 where one matrix serves the whole batch
    stride_b: int
    stride_out: int
    activation: str | None = None  # a key of ACTIVATIONS
    accumulate: bool = False
    padded: bool = False  # a GEMM with no epilogue may write past the end of a row, up to the next 16 bytes

    @property
    def has_long_sum(self) -> bool:
        """Whether b is so narrow for its k that only a split-K over many blocks can fill the GPU."""
        return self.k > max(4096, 16 * self.n)

    @property
    def epilogue(self) -> int:
        """The template argument for the functions in epilogue.cuh."""
        return epilogue_bits(self.bias is not None, self.activation, self.accumulate)
