"""Compiles the kernels built on split_cluster.cuh, whose blocks along y may merge their results in a cluster."""

from functools import cache

from kernellab.ops.versions import course_kernel, course_source
from kernellab.runtime.device import device
from kernellab.runtime.kernel import Kernel, Source


def has_clusters() -> bool:
    return device().arch >= 90


def cluster_size(most: int) -> int:
    """The largest power of two up to `most` that the device takes. Every GPU that has clusters takes 8."""
    return next((size for size in (8, 4, 2) if size <= most), 1) if has_clusters() else 1


@cache
def clustered_kernel(file: str, name: str, blocks: int) -> Kernel:
    if blocks == 1:
        return course_kernel(file, name)
    options = [f"-DCLUSTER_BLOCKS={blocks}", "-arch=sm_90"]  # the second is for the simulator
    return Kernel(Source(course_source(file).text, options, caches_ptx=True), name)
