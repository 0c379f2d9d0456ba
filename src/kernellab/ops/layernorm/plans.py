"""Chooses layernorm's kernel for a shape, and how many threads share each row, and launches it.

A "pack" is what one load moves: a 128-bit vector, or a single element where the rows are not aligned.
"""

from dataclasses import dataclass

import numpy as np

from kernellab.ops.operands import packing, staged_rows
from kernellab.ops.versions import course_kernel, device_runs
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module, device
from kernellab.runtime.directives import ceil_div
from kernellab.sim import WARP_SIZE

_MOST_THREADS = 1024
_USUAL_THREADS = 256
_FORWARD_THREADS = 128  # at least, in a block
_BACKWARD_THREADS = 512  # at most, in a block; each may then have 128 registers
_SMALLEST_GROUP = 8  # threads, whose vectors fill a 128-byte cache line
_ENOUGH_PACKS = 896  # of each array, in flight on one SM, to keep the memory busy
_CLUSTER = "layernorm/17_backward_cluster.cu"
_GPCS = 8  # the groups of SMs in an H100. A cluster lies within one
_SIMULATED_SMS = 2  # few, so that small inputs also make a block loop over its rows

# How many packs of a row a thread holds, by the elements in a pack.
_FORWARD_USUAL_PACKS = {1: 20, 4: 3, 8: 3}
_FORWARD_MOST_PACKS = {1: 32, 4: 8, 8: 8}
_BACKWARD_PACKS = {1: range(13, 0, -1), 4: (1, 2, 3, 4), 8: (2, 1, 3)}  # in order of preference


@dataclass(frozen=True)
class RowGroups:
    """A block of `count` groups, one for each row. A group has `size` threads, which each hold `packs` packs."""

    size: int
    count: int
    packs: int

    @classmethod
    def of(cls, length: int, size: int, threads: int) -> "RowGroups":
        """As many groups of `size` as make up a block of `threads`, for rows of `length` packs."""
        return cls(size, max(threads // size, 1), ceil_div(length, size))

    @property
    def arguments(self) -> tuple[int, int, int]:
        return self.size, self.count, self.packs

    @property
    def resident(self) -> int:
        """The blocks of the backward kernel that one SM's registers hold."""
        return _BACKWARD_THREADS * (2 if self.packs == 1 else 1) // (self.size * self.count)


def _power_of_two_group(length: int, packs: int) -> int:
    """The threads that hold a row of `length` packs at `packs` each, rounded up to a power of two."""
    return 1 << (max(ceil_div(length, packs), min(length, _SMALLEST_GROUP)) - 1).bit_length()


def forward_groups(cols: int, pack_size: int) -> RowGroups | None:
    """The forward kernel's groups, or None if a row is too wide for a block's registers."""
    length = cols // pack_size
    size = min(_power_of_two_group(length, _FORWARD_USUAL_PACKS[pack_size]), _MOST_THREADS)
    if pack_size == 8 and _SMALLEST_GROUP < size <= _USUAL_THREADS and 2 * size < length <= 2.5 * size:
        size //= 2  # with five packs each, since most threads would have no third
    groups = RowGroups.of(length, size, _FORWARD_THREADS)
    return groups if groups.packs <= _FORWARD_MOST_PACKS[pack_size] else None


def _loads_early(form: str, groups: RowGroups, rows: int, pack_size: int) -> bool:
    """Whether to load the parameters along with the row. Their registers may cost the SM some of its blocks."""
    if groups.packs <= 3 and rows <= groups.count * device().sms():  # it has only one anyway
        return True
    if groups.size > _USUAL_THREADS or form.startswith("RESIDUAL") or pack_size == 1:
        return False
    return form == "RMS_NORM" or pack_size == 4 or groups.packs == 5


def backward_groups(cols: int, pack_size: int) -> RowGroups | None:
    """The backward kernel's groups, or None if a row is too wide for a block's registers.

    Takes the first choice that keeps enough loads in flight, or else the one that comes nearest.
    """
    length = cols // pack_size
    sizes = (
        min(_power_of_two_group(length, packs), WARP_SIZE * ceil_div(length, packs * WARP_SIZE))
        for packs in _BACKWARD_PACKS[pack_size]
    )
    choices = [RowGroups.of(length, size, _BACKWARD_THREADS) for size in sizes if size <= _BACKWARD_THREADS]
    enough = _ENOUGH_PACKS * (8 if pack_size == 1 else 1)
    return max(choices, key=lambda groups: min(groups.resident * groups.count * length, enough), default=None)


def backward_cluster(cols: int, pack_size: int) -> tuple[int, RowGroups] | None:
    """The fewest blocks whose registers hold a wide row between them, and how each holds its part."""
    for blocks in (2, 4):  # larger clusters would leave too many SMs over
        # The last block has the shortest part, and even there only a thread's last pack may lie past the end.
        longest = ceil_div(cols // pack_size, blocks)
        shortest = cols // pack_size - (blocks - 1) * longest
        if (packs := ceil_div(longest, _BACKWARD_THREADS)) <= max(_BACKWARD_PACKS[pack_size]):
            threads = WARP_SIZE * ceil_div(longest, packs * WARP_SIZE)
            return (blocks, RowGroups(threads, 1, packs)) if (packs - 1) * threads <= shortest else None
    return None


def launch_forward(
    form: str, outputs: tuple[Array, ...], inputs: tuple[Array, ...], eps: float, rows: int, cols: int
) -> None:
    """`outputs` are out, total, mean and rstd, and `inputs` x, residual, weight and bias. Each is packable or None."""
    pack_size, types = packing(cols, inputs[0].dtype)
    arguments = (*outputs, *inputs, eps, rows, cols)
    (out, _, mean, rstd), (x, residual, weight, bias) = outputs, inputs
    if residual is None and (count := staged_rows(cols, x.dtype)):
        kernel = course_kernel("layernorm/18_short_rows.cu", "norm_short_rows")[types[0], form, cols, count]
        kernel(ceil_div(rows, count), count, (out, mean, rstd, x, weight, bias, eps, rows))
    elif groups := forward_groups(cols, pack_size):
        is_early = _loads_early(form, groups, rows, pack_size)
        kernel = course_kernel("layernorm/12_registers.cu", "norm_registers")[*types, form, *groups.arguments, is_early]
        kernel(ceil_div(rows, groups.count), (groups.size, groups.count), arguments)
    else:
        kernel = course_kernel("layernorm/15_streaming.cu", "norm_streaming")[*types, form, _MOST_THREADS]
        kernel(rows, _MOST_THREADS, arguments)


def launch_backward(dx: Array, dweight: Array, dbias: Array, inputs: tuple[Array, ...], rows: int, cols: int) -> None:
    """`inputs` are dy, x, weight, mean and rstd, all packable. With None as the mean, it is RMSNorm's."""
    cp, is_rms = array_module(), inputs[3] is None
    pack_size, types = packing(cols, dx.dtype)
    if groups := backward_groups(cols, pack_size):
        blocks = min(ceil_div(rows, groups.count), groups.resident * device().sms(_SIMULATED_SMS))
        partials = cp.empty((blocks, cols, 2), np.float32)
        kernel = course_kernel("layernorm/13_backward_registers.cu", "backward_registers")
        kernel = kernel[*types, *groups.arguments, groups.resident, is_rms]
        kernel(blocks, (groups.size, groups.count), (dx, partials, *inputs, rows, cols))
    elif device_runs(_CLUSTER) and (found := backward_cluster(cols, pack_size)):
        size, groups = found
        # Every cluster must be resident at once. SMs come in pairs, and each GPC may have some left over.
        clusters = min(rows, max((device().sms() - _GPCS * (size - 2)) // size, 1))
        partials = cp.empty((clusters, cols, 2), np.float32)
        kernel = course_kernel(_CLUSTER, "backward_cluster")[*types, groups.size, groups.packs, size, is_rms]
        kernel(clusters * size, groups.size, (dx, partials, *inputs, rows, cols))
    else:
        file, means = "layernorm/16_backward_streaming.cu", cp.empty((rows, 2), np.float32)
        kernel = course_kernel(file, "backward_row_means")[*types, _MOST_THREADS, is_rms]
        kernel(rows, _MOST_THREADS, (means, *inputs, cols))
        across = ceil_div(cols // pack_size, _USUAL_THREADS)
        # Several waves of blocks, so that a part-filled last wave matters little.
        down = min(rows, ceil_div(32 * device().sms(_SIMULATED_SMS), across))
        partials = cp.empty((down, cols, 2), np.float32)
        kernel = course_kernel(file, "backward_columns")[*types, is_rms]
        kernel((across, down), _USUAL_THREADS, (dx, partials, means, *inputs, rows, cols))
    add_partials = course_kernel("layernorm/14_add_partials.cu", "add_partials")[types[0]]
    add_partials.run(dweight, dbias, partials, len(partials), cols)
