"""Weights in 8 or 4 bits, which `kl.matmul` multiplies as they are."""

from pathlib import Path

from kernellab.errors import ArgumentValueError, FormatError
from kernellab.ops.operands import require_floats
from kernellab.ops.quantization import launches, storage
from kernellab.ops.quantization.formats import Layout
from kernellab.ops.quantization.matrix import QuantizedMatrix
from kernellab.ops.quantization.reference import NOT_FINITE
from kernellab.ops.versions import Version
from kernellab.runtime.arguments import Array

__all__ = ["load_quantized", "quantize"]  # as `kl` has them

# The lab's GEMVs, on its own layouts.
VERSIONS = (
    Version("gemv", "A warp for each output", "quantization/05_gemv.cu", "gemv_int4", "bf16"),
    Version("magic", "No conversions", "quantization/06_magic.cu", "gemv_magic", "bf16"),
)


def quantize(w: Array, format: str, group: int | None = None) -> QuantizedMatrix:
    """Rounds a matrix of (inputs, outputs) to "int8", "int4" or "fp8". It waits for the device, to check the weights.

    Each `group` weights down a column share a scale. By default that is 128 for int4, and otherwise the whole column.
    Only the weights are rounded. For fp8 arithmetic, see the result's `with_fp8_activations`.
    """
    require_floats("quantize", "w", w)
    layout = Layout.of(w.shape, format, group)
    codes, scales, not_finite = launches.quantize_groups(w, layout)
    if not_finite.get()[0]:
        raise ArgumentValueError(NOT_FINITE)
    return QuantizedMatrix(codes, scales, layout)


def load_quantized(path: Path | str) -> QuantizedMatrix:
    """The matrix that its `save` wrote."""
    matrices = storage.read(Path(path).expanduser())
    if len(matrices) != 1:
        raise FormatError(
            f"{path} has {len(matrices)} matrices, not one. Llama.from_pretrained reads a model's folder."
        )
    return QuantizedMatrix.uploaded(*matrices.popitem()[1])
