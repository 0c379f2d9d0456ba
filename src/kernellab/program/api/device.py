"""The device's properties and settings, and the reporting of errors."""

from kernellab.gpus import H100
from kernellab.program.api.table import Pointer, Size, api
from kernellab.program.context import Context
from kernellab.program.statuses import CudaError, Status
from kernellab.sim.geometry import MAX_BLOCK_THREADS, MAX_EXTENTS, MAX_SHARED_BYTES, WARP_SIZE

NAME = "Kernel Lab simulator"
_CUDA_VERSION = 12090
_STACK_LIMIT, _PRINTF_LIMIT, _HEAP_LIMIT = range(3)
_DEFAULT_LIMITS = {_STACK_LIMIT: 1024, _PRINTF_LIMIT: 2**20}

# The member of cudaDeviceProp, its name after cudaDevAttr, and its value in C++. Any other is 0.
# The capacities are an H100's.
PROPERTIES = [
    ("major", "ComputeCapabilityMajor", "kernellabArch() / 10"),
    ("minor", "ComputeCapabilityMinor", "kernellabArch() % 10"),
    ("multiProcessorCount", "MultiProcessorCount", H100.sms),
    ("warpSize", "WarpSize", WARP_SIZE),
    ("maxThreadsPerBlock", "MaxThreadsPerBlock", MAX_BLOCK_THREADS),
    *((f"maxThreadsDim[{i}]", f"MaxBlockDim{axis}", MAX_EXTENTS["block"][i]) for i, axis in enumerate("XYZ")),
    *((f"maxGridSize[{i}]", f"MaxGridDim{axis}", MAX_EXTENTS["grid"][i]) for i, axis in enumerate("XYZ")),
    ("maxThreadsPerMultiProcessor", "MaxThreadsPerMultiProcessor", H100.warps_per_sm * WARP_SIZE),
    ("maxBlocksPerMultiProcessor", "MaxBlocksPerMultiprocessor", H100.blocks_per_sm),
    ("regsPerBlock", "MaxRegistersPerBlock", H100.registers_per_sm),
    ("regsPerMultiprocessor", "MaxRegistersPerMultiprocessor", H100.registers_per_sm),
    ("sharedMemPerBlock", "MaxSharedMemoryPerBlock", MAX_SHARED_BYTES),
    ("sharedMemPerBlockOptin", "MaxSharedMemoryPerBlockOptin", H100.shared_bytes_per_block),
    ("sharedMemPerMultiprocessor", "MaxSharedMemoryPerMultiprocessor", H100.shared_bytes_per_sm),
    ("reservedSharedMemPerBlock", "ReservedSharedMemoryPerBlock", 1024),
    ("totalConstMem", "TotalConstantMemory", 2**16),
    ("l2CacheSize", "L2CacheSize", 50 * 2**20),
    ("memPitch", "MaxPitch", 2**31 - 1),
    ("textureAlignment", "TextureAlignment", 512),
    ("texturePitchAlignment", "TexturePitchAlignment", 32),
    ("maxTexture1D", "MaxTexture1DWidth", 2**17),
    ("maxTexture2D[0]", "MaxTexture2DWidth", 2**17),
    ("maxTexture2D[1]", "MaxTexture2DHeight", 2**16),
    *((f"maxTexture3D[{i}]", f"MaxTexture3D{side}", 2**14) for i, side in enumerate(("Width", "Height", "Depth"))),
    ("clockRate", "ClockRate", 1_980_000),  # kHz
    ("memoryClockRate", "MemoryClockRate", 2_619_000),
    ("memoryBusWidth", "GlobalMemoryBusWidth", 5120),
    ("asyncEngineCount", "AsyncEngineCount", 3),
    ("singleToDoublePrecisionPerfRatio", "SingleToDoublePrecisionPerfRatio", 2),
    ("deviceOverlap", "GpuOverlap", 1),
    ("concurrentKernels", "ConcurrentKernels", 1),
    ("canMapHostMemory", "CanMapHostMemory", 1),
    ("unifiedAddressing", "UnifiedAddressing", 1),
    ("managedMemory", "ManagedMemory", 1),
    ("concurrentManagedAccess", "ConcurrentManagedAccess", 1),
    ("hostRegisterSupported", "HostRegisterSupported", 1),
    ("memoryPoolsSupported", "MemoryPoolsSupported", 1),
    ("streamPrioritiesSupported", "StreamPrioritiesSupported", 1),
    ("globalL1CacheSupported", "GlobalL1CacheSupported", 1),
    ("localL1CacheSupported", "LocalL1CacheSupported", 1),
    ("computePreemptionSupported", "ComputePreemptionSupported", 1),
    ("cooperativeLaunch", "CooperativeLaunch", 1),
    ("clusterLaunch", "ClusterLaunch", "kernellabArch() >= 90"),
]


@api("kernellabArch", is_plain=True)
def arch(context: Context) -> int:
    return context.arch


@api("cudaSetDevice", "cudaInitDevice", "kernellabRequireDevice")
def set_device(context: Context, device: int) -> None:
    if device:
        raise CudaError(Status.InvalidDevice, f"There is no device {device}. The simulator is device 0.")


@api("cuDeviceGet", is_plain=True)
def get_device(context: Context, result: Pointer, device: int) -> None:
    set_device(context, device)
    context.process.put(result, "i", device)


@api("cudaGetDevice", is_plain=True)
@api("cudaChooseDevice", "cudaGetDeviceFlags", "cudaDeviceGetCacheConfig", "cudaDeviceCanAccessPeer")
def get_zero(context: Context, result: Pointer) -> None:
    context.process.put(result, "i", 0)


@api("cudaGetDeviceCount", "cuDeviceGetCount", is_plain=True)
@api("cudaDeviceGetSharedMemConfig")  # its 1 means banks of four bytes
def get_one(context: Context, result: Pointer) -> None:
    context.process.put(result, "i", 1)


@api("cuDriverGetVersion", is_plain=True)
@api("cudaDriverGetVersion", "cudaRuntimeGetVersion")
def version(context: Context, result: Pointer) -> None:
    context.process.put(result, "i", _CUDA_VERSION)


@api("cudaSetDeviceFlags", "cudaDeviceSetCacheConfig", "cudaDeviceSetSharedMemConfig", "cudaThreadSetCacheConfig")
@api("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig", "cudaStreamSetAttribute", "cudaCtxResetPersistingL2Cache")
@api("cudaProfilerStart", "cudaProfilerStop", "cudaGraphUpload")
def tune(context: Context) -> None:
    """These change only a GPU's speed, or what a profiler records."""


@api("cudaDeviceSetLimit", "cudaThreadSetLimit")
def set_limit(context: Context, limit: int, value: Size) -> None:
    context.limits[limit] = value
    if limit == _HEAP_LIMIT:
        context.heap.limit = min(value, context.allocations.capacity)


@api("cudaDeviceGetLimit", "cudaThreadGetLimit")
def get_limit(context: Context, result: Pointer, limit: int) -> None:
    context.process.put(
        result, "Q", (_DEFAULT_LIMITS | context.limits | {_HEAP_LIMIT: context.heap.limit}).get(limit, 0)
    )


@api("cudaDeviceReset", "cudaThreadExit", is_plain=True)
def reset(context: Context) -> None:
    context.flush()
    for allocation in [each for each in context.allocations.live.values() if not each.is_variable]:
        context.allocations.free(allocation, context.call.stack)
    context.registered.clear()
    context.last_errors.clear()
    context.fault = context.sticky_error = Status.Success


@api("cudaPeekAtLastError", is_plain=True)
def peek_at_last_error(context: Context) -> int:
    return context.last_errors.get(context.call.thread, 0)


@api("cudaGetLastError", is_plain=True)
def get_last_error(context: Context) -> int:
    return context.last_errors.pop(context.call.thread, 0)


@api("cudaGetErrorName", is_plain=True)
def error_name(context: Context, code: int) -> int:
    return context.lasting_text(Status(code).enumerator if code in list(Status) else "unrecognized error code")


@api("cudaGetErrorString", is_plain=True)
def error_string(context: Context, code: int) -> int:
    return context.lasting_text(Status(code).text if code in list(Status) else "unrecognized error code")
