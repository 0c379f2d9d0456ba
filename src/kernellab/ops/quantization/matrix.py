"""A matrix of weights as codes and scales on the device."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kernellab.errors import ArgumentTypeError, ArgumentValueError
from kernellab.files import replacing
from kernellab.ops.operands import CUDA_TYPES
from kernellab.ops.product import PackedMatrix
from kernellab.ops.quantization import launches, storage
from kernellab.ops.quantization.formats import Layout
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedMatrix(PackedMatrix):
    """What `kl.quantize` gives, and `kl.matmul` takes as its right operand."""

    codes: Array
    scales: Array
    layout: Layout
    rounds_activations: bool = False

    @classmethod
    def uploaded(cls, codes: np.ndarray, scales: np.ndarray, layout: Layout) -> "QuantizedMatrix":
        return cls(array_module().asarray(codes), array_module().asarray(scales), layout)

    def __repr__(self) -> str:
        use = ", for fp8 activations" if self.rounds_activations else ""
        return f"<{self.format} matrix of shape {self.shape}, in groups of {self.group}{use}: {self.nbytes:,} bytes>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.layout.inputs, self.layout.outputs

    @property
    def format(self) -> str:
        return self.layout.format.name

    @property
    def group(self) -> int:
        return min(self.layout.group, self.layout.inputs)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    def dequantize(self, dtype: Any = np.float32) -> Array:
        """The weights that the codes stand for, in column-major order. float32 holds them exactly."""
        if (wanted := np.dtype(dtype)) not in CUDA_TYPES:
            raise ArgumentTypeError(f"dequantize gives float32, float16 or bfloat16, not {wanted}.")
        return launches.dequantize(self.codes, self.scales, self.format, self.layout.inputs, self.layout.group, wanted)

    def with_fp8_activations(self) -> "QuantizedMatrix":
        """The same weights, for which `kl.matmul` first rounds each row of its left operand to fp8 too.

        That costs a few percent of error, and lets Hopper multiply many rows in fp8. `save` does not keep the choice.
        """
        if self.format != "fp8":
            raise ArgumentValueError(
                f'fp8 activations need fp8 weights, and these are {self.format}. Use kl.quantize(w, "fp8").'
            )
        return replace(self, rounds_activations=True)

    def multiplied(
        self, a: Array, bias: Array | None, activation: str | None, out: Array | None, accumulate: bool
    ) -> Array:
        weights = self.codes, self.scales, self.format, self.layout.group
        return launches.multiply(a, *weights, bias, activation, out, accumulate, self.rounds_activations)

    def downloaded(self) -> storage.Stored:
        return self.codes.get(), self.scales.get(), self.layout

    def save(self, path: Path | str) -> None:
        """As a safetensors file, for `kl.load_quantized`. An interruption leaves the file as it was."""
        with replacing(Path(path).expanduser()) as partial:
            storage.write(partial, {"weight": self.downloaded()})
