"""The error codes of the CUDA runtime and driver."""

import enum
import re

_DRIVER_NAMES = {
    "MemoryAllocation": "OUT_OF_MEMORY",
    "InitializationError": "NOT_INITIALIZED",
    "CudartUnloading": "DEINITIALIZED",
    "NoKernelImageForDevice": "NO_BINARY_FOR_GPU",
    "InvalidResourceHandle": "INVALID_HANDLE",
    "LaunchFailure": "LAUNCH_FAILED",
}


class Status(enum.IntEnum):
    """Each has the name of its enumerator after `cudaError`, and the text that cudaGetErrorString gives."""

    text: str

    def __new__(cls, code: int, text: str = "") -> "Status":
        status = int.__new__(cls, code)
        status._value_, status.text = code, text
        return status

    @property
    def enumerator(self) -> str:
        return f"cudaError{self.name}" if self else "cudaSuccess"

    @property
    def in_driver(self) -> str:
        """Its name as a CUresult."""
        name = _DRIVER_NAMES.get(self.name) or re.sub("(?<=.)(?=[A-Z])", "_", self.name).upper()
        return f"CUDA_ERROR_{name}" if self else "CUDA_SUCCESS"

    Success = 0, "no error"
    InvalidValue = 1, "invalid argument"
    MemoryAllocation = 2, "out of memory"
    InitializationError = 3, "initialization error"
    CudartUnloading = 4, "driver shutting down"
    InvalidConfiguration = 9, "invalid configuration argument"
    InvalidPitchValue = 12, "invalid pitch argument"
    InvalidSymbol = 13, "invalid device symbol"
    InvalidDevicePointer = 17, "invalid device pointer"
    InvalidChannelDescriptor = 20, "invalid channel descriptor"
    InvalidMemcpyDirection = 21, "invalid copy direction for memcpy"
    InvalidFilterSetting = 26, "linear filtering not supported for non-float type"
    InvalidNormSetting = 27, "read as normalized float not supported for 32-bit non float type"
    InsufficientDriver = 35, "CUDA driver version is insufficient for CUDA runtime version"
    InvalidDeviceFunction = 98, "invalid device function"
    NoDevice = 100, "no CUDA-capable device is detected"
    InvalidDevice = 101, "invalid device ordinal"
    NoKernelImageForDevice = 209, "no kernel image is available for execution on the device"
    UnsupportedLimit = 215, "limit is not supported on this architecture"
    InvalidPtx = 218, "a PTX JIT compilation failed"
    InvalidResourceHandle = 400, "invalid resource handle"
    IllegalState = 401, "the operation cannot be performed in the present state"
    NotReady = 600, "device not ready"
    IllegalAddress = 700, "an illegal memory access was encountered"
    LaunchOutOfResources = 701, "too many resources requested for launch"
    LaunchTimeout = 702, "the launch timed out and was terminated"
    Assert = 710, "device-side assert triggered"
    HostMemoryAlreadyRegistered = 712, "part or all of the requested memory range is already mapped"
    HostMemoryNotRegistered = 713, "pointer does not correspond to a registered memory region"
    IllegalInstruction = 715, "an illegal instruction was encountered"
    MisalignedAddress = 716, "misaligned address"
    LaunchFailure = 719, "unspecified launch failure"
    CooperativeLaunchTooLarge = 720, "too many blocks in cooperative launch"
    NotSupported = 801, "operation not supported"
    StreamCaptureUnsupported = 900, "operation not permitted when stream is capturing"
    StreamCaptureInvalidated = 901, "operation failed due to a previous error during capture"
    GraphExecUpdateFailure = (
        910,
        "the graph update was not performed because it included changes which violated constraints specific to "
        "instantiated graph update",
    )
    InvalidClusterSize = 912, "a kernel launch error has occurred due to cluster misconfiguration"
    Unknown = 999, "unknown error"


class CudaError(Exception):
    """A call fails as it would on a GPU. With a `kind`, the failure is a finding, and otherwise a note."""

    def __init__(self, status: int, message: str = "", kind: str = "") -> None:
        super().__init__(message)
        self.status, self.kind = status, kind
