"""A texture, and how it is addressed and filtered, by the formulas of the CUDA Programming Guide."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")  # as cudaTextureAddressMode numbers them
_WEIGHT_STEPS = 256  # the hardware interpolates with 8 bits of fraction
_FARTHEST = 2.0**40  # beyond any texture, and an integer still

Load = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from which threads and their addresses, to a row a channel


@dataclass(frozen=True)
class Texture:
    address: int
    dtype: np.dtype  # of a channel
    channels: int
    sides: Sequence[int]  # in texels, the width first
    pitch: int  # bytes from one row to the next
    address_modes: Sequence[str] = ("border",) * 3
    border: Sequence[float] = (0.0,) * 4
    interpolates: bool = False
    has_normalized_coordinates: bool = False
    has_normalized_values: bool = False  # its integers are read as floats of at most 1

    def sample(self, coordinates: Sequence[np.ndarray], load: Load) -> np.ndarray:
        """A row of 32-bit values for each channel, with an entry for each thread."""
        corners = itertools.product(*(self._neighbours(axis, each) for axis, each in enumerate(coordinates)))
        if not self.interpolates:
            return self._fetch([index for index, _ in next(corners)], load)
        terms = (
            math.prod(weight for _, weight in corner) * self._fetch([index for index, _ in corner], load)
            for corner in corners
        )
        return np.asarray(sum(terms), np.float32)

    def _neighbours(self, axis: int, coordinate: np.ndarray) -> list[tuple[np.ndarray, np.ndarray | float]]:
        """The texels that it takes along one axis, and their weights. A texel's centre is half past its index."""
        scale = self.sides[axis] if self.has_normalized_coordinates else 1
        position = np.clip(np.nan_to_num(coordinate.astype(np.float64) * scale), -_FARTHEST, _FARTHEST)
        if not self.interpolates:
            return [(np.floor(position).astype(np.int64), 1.0)]
        first, steps = np.divmod(np.rint((position - 0.5) * _WEIGHT_STEPS).astype(np.int64), _WEIGHT_STEPS)
        return [(first, 1 - steps / _WEIGHT_STEPS), (first + 1, steps / _WEIGHT_STEPS)]

    def _fetch(self, indices: Sequence[np.ndarray], load: Load) -> np.ndarray:
        strides = self.channels * self.dtype.itemsize, self.pitch, self.pitch * self.sides[1]
        addresses, inside = np.full(len(indices[0]), self.address), np.ones(len(indices[0]), np.bool_)
        for index, side, stride, mode in zip(indices, self.sides, strides, self.address_modes, strict=False):
            index = self._moved_inside(index, side, mode)
            addresses += index * stride
            inside &= (index >= 0) & (index < side)
        is_float = self.has_normalized_values or self.dtype.kind == "f"
        texels = np.empty((self.channels, len(inside)), "f4" if is_float else f"{self.dtype.kind}4")
        texels[:] = np.array(self.border[: self.channels])[:, None]
        if inside.any():
            values = load(inside, addresses[inside].view(np.uint64))
            is_scaled = self.has_normalized_values and self.dtype.kind != "f"
            texels[:, inside] = np.maximum(values / np.iinfo(self.dtype).max, -1) if is_scaled else values
        return texels

    def _moved_inside(self, index: np.ndarray, side: int, mode: str) -> np.ndarray:
        """Only normalised coordinates wrap or mirror. Others are clamped instead."""
        if mode == "border":
            return index
        if mode == "clamp" or not self.has_normalized_coordinates:
            return np.clip(index, 0, side - 1)
        return index % side if mode == "wrap" else np.minimum(index % (2 * side), (-1 - index) % (2 * side))
