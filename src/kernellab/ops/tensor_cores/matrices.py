"""A GEMM's operands and result, as TMA sees them."""

from dataclasses import dataclass

from kernellab.ops.product import Product
from kernellab.ops.versions import course_kernel
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module
from kernellab.runtime.directives import ceil_div
from kernellab.runtime.tensor_map import can_map, panel_map

_PAD_ROWS = "tensor_cores/14_pad_rows.cu"
TILE_K, LOAD_BOX_ROWS, STORE_BOX_ROWS = 64, 64, 16
_USES_WORTH_A_COPY = 256  # of each element of an operand


@dataclass(frozen=True)
class Matrices:
    """A batch of matrices, the way round that they are stored."""

    array: Array
    count: int
    rows: int
    cols: int
    ld: int
    stride: int

    @property
    def is_batched(self) -> bool:
        return self.count > 1 and self.stride > 0

    @property
    def strides(self) -> tuple[int, int]:
        ld = self.ld if self.rows > 1 else 8 * ceil_div(self.cols, 8)  # with one row, any aligned stride will do
        return self.stride if self.is_batched else ld, ld

    @property
    def suits_tma(self) -> bool:
        return can_map(self.array, self.strides)

    def readable(self) -> "Matrices":
        """These matrices, or a copy with padded rows if TMA cannot read them."""
        if self.suits_tma:
            return self
        count, chunks = self.count if self.is_batched else 1, ceil_div(self.cols, 8)
        copy = array_module().empty((count, self.rows, 8 * chunks), self.array.dtype)
        sizes = count, self.rows, self.cols
        course_kernel(_PAD_ROWS, "pad_rows").run(copy, self.array, *sizes, chunks, self.ld, self.stride)
        return Matrices(copy, *sizes, 8 * chunks, self.rows * 8 * chunks)

    def map(self, box_rows: int) -> object:
        return panel_map(
            self.array, (self.count if self.is_batched else 1, self.rows, self.cols), self.strides, box_rows
        )


def operands(p: Product) -> tuple[Matrices, Matrices]:
    a_shape = (p.k, p.m) if p.transpose_a else (p.m, p.k)
    b_shape = (p.n, p.k) if p.transpose_b else (p.k, p.n)
    return Matrices(p.a, p.batch, *a_shape, p.lda, p.stride_a), Matrices(p.b, p.batch, *b_shape, p.ldb, p.stride_b)


def result(p: Product) -> Matrices:
    return Matrices(p.out, p.batch, p.m, p.n, p.ldc, p.stride_out)


def can_store(p: Product, out: Matrices) -> bool:
    """Whether TMA can write the result, whose rows must end on 16 bytes as well as start there."""
    return out.suits_tma and (p.n % 8 == 0 or p.padded)


def can_load(product: Product) -> bool:
    """Whether TMA can read both operands, or else a copy would repay its cost. The output may have any alignment."""
    is_large = min(product.m, product.n) >= _USES_WORTH_A_COPY
    return product.k > 0 and (is_large or all(operand.suits_tma for operand in operands(product)))
