"""Compiles the kernels built on split_cluster.cuh, whose blocks along y may share their results in a cluster."""

from functools import cache

from kernellab.ops.versions import course_kernel, course_source
from kernellab.runtime.device import device
from kernellab.runtime.kernel import Kernel, Source

EXTRA: tuple[str, ...] = ()


def largest_cluster() -> int:
    """In blocks. Every GPU that has clusters takes 8."""
    return 8 if device().arch >= 90 else 1


def clustered_kernel(file: str, name: str, blocks: int) -> Kernel:
    return _clustered_kernel(file, name, blocks, EXTRA)


@cache
def _clustered_kernel(file: str, name: str, blocks: int, extra) -> Kernel:
    if blocks == 1 and not extra:
        return course_kernel(file, name)
    options = [f"-DCLUSTER_BLOCKS={blocks}", "-arch=sm_90"] if blocks > 1 else []
    return Kernel(Source(course_source(file).text, [*options, *extra], caches_ptx=True), name)
