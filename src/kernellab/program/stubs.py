"""The C++ of the stand-in runtime, which a program is linked with in place of NVIDIA's."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kernellab.program.api import FUNCTIONS
from kernellab.program.api.device import NAME, PROPERTIES

IN_CPP = (
    *("cudaGetDeviceProperties_v2", "cudaDeviceGetAttribute", "cuDeviceGetAttribute"),
    *("cudaCreateChannelDesc", "__cudaUnregisterFatBinary"),
    *("cudaGetDriverEntryPoint", "cudaGetDriverEntryPointByVersion", "cuGetProcAddress_v2"),
)
_STUBS = """
#include <cstdint>
#include <cstring>
#define STUB extern "C" __attribute__((weak)) uint64_t
uint64_t kernellab_call(uint32_t function, const void* arguments, uint32_t argument_bytes);
template <typename T, int N> struct Fields { T each[N]; };
template <typename... Arguments> static uint64_t pass_on(uint32_t function, Arguments... arguments) {
    char packed[256], *end = packed;
    ((memcpy(end, &arguments, sizeof arguments), end += sizeof arguments), ...);
    return kernellab_call(function, packed, end - packed);
}
"""
_ENTRY_POINTS = """
// Copies of the driver's stubs, since a program may wrap one in a function of the same name.
namespace driver {{
{stubs}
}}
extern "C" int cuDeviceGetAttribute(int*, int, int);
STUB cuGetProcAddress_v2(const char*, uint64_t, int, uint64_t, uint64_t);
static uint64_t entry_point(const char* name, uint64_t result, uint64_t status) {{
    const uint64_t function = !name ? 0 : {choices} 0;
    return kernellabEntryPoint(uint64_t(name), function, result, status);
}}
STUB cudaGetDriverEntryPoint(const char* name, uint64_t result, uint64_t flags, uint64_t status) {{
    return entry_point(name, result, status);
}}
STUB cudaGetDriverEntryPointByVersion(const char* name, uint64_t result, int, uint64_t flags, uint64_t status) {{
    return entry_point(name, result, status);
}}
STUB cuGetProcAddress_v2(const char* name, uint64_t result, int, uint64_t flags, uint64_t status) {{
    return entry_point(name, result, status);
}}
"""
_REGISTRATION = """
#include <cstddef>
extern "C" void** kernellabRegisterRelocatable(void* wrapper);
extern "C" void __cudaRegisterFatBinaryEnd(void** handle);
typedef void (*RegisterNames)(void** handle);
// A file's names may lead into any other file, so they wait until all have come.
template <size_t FILES> static void register_file(RegisterNames register_names, void* wrapper) {
    static struct { RegisterNames register_names; void** handle; } files[FILES];
    static size_t count;
    files[count] = {register_names, kernellabRegisterRelocatable(wrapper)};
    if (++count < FILES) return;
    for (auto& file : files) file.register_names(file.handle);
    for (auto& file : files) __cudaRegisterFatBinaryEnd(file.handle);
}
"""
_PROPERTIES = """
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cstring>
extern "C" cudaError_t kernellabRequireDevice(int);
extern "C" int kernellabArch();
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {{
    if (cudaError_t error = kernellabRequireDevice(device)) return error;
    *properties = {{}};
    strcpy(properties->name, "{name}");
    {members}
    size_t unused;
    return cudaMemGetInfo(&unused, &properties->totalGlobalMem);
}}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {{
    *value = {attributes} 0;
    return kernellabRequireDevice(device);
}}
cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {{
    return {{x, y, z, w, kind}};
}}
// The driver numbers its attributes as the runtime does, and has one more.
extern "C" CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {{
    if (attribute == CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED) attribute = CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH;
    return device ? CUDA_ERROR_INVALID_DEVICE : CUresult(cudaDeviceGetAttribute(value, cudaDeviceAttr(attribute), 0));
}}
"""


def runtime_sources() -> dict[str, str]:
    """By file name. Only the last needs NVIDIA's headers, for the layouts of its structs."""
    members = "\n    ".join(f"properties->{member} = {value};" for member, _, value in PROPERTIES)
    attributes = " ".join(f"attribute == cudaDevAttr{attribute} ? {value} :" for _, attribute, value in PROPERTIES)
    stubs = (function.stub(number) for number, function in enumerate(FUNCTIONS))
    return {
        "link.cpp": Path(__file__).with_name("link.cpp").read_text(encoding="utf-8"),
        "stubs.cpp": "\n".join([_STUBS, *stubs, _entry_points()]),
        "properties.cpp": _PROPERTIES.format(name=NAME, members=members, attributes=attributes),
    }


def _entry_points() -> str:
    functions = {number: each for number, each in enumerate(FUNCTIONS) if each.is_of_driver}
    stubs = "\n".join(each.stub(number, "static uint64_t") for number, each in functions.items())
    by_name = {each.name: f"driver::{each.name}" for each in functions.values()}
    by_name |= {name.removesuffix("_v2"): name for name in IN_CPP if "cuda" not in name}
    choices = " ".join(f'!strcmp(name, "{name}") ? uint64_t({function}) :' for name, function in by_name.items())
    return _ENTRY_POINTS.format(stubs=stubs, choices=choices)


def registrations(names: Sequence[str]) -> str:
    """With -rdc, each file registers itself through a function of its own, which NVIDIA's device linker would write."""
    body = f"(RegisterNames names, void* wrapper) {{ register_file<{len(names)}>(names, wrapper); }}"
    return "\n".join([_REGISTRATION, *(f'extern "C" void {name}{body}' for name in names)])


def refusals(names: Iterable[str]) -> str:
    """Stubs for functions that we lack, numbered after those that we have. Only a call that is made is refused."""
    stubs = (f"STUB {name}() {{ return pass_on({number}); }}" for number, name in enumerate(names, len(FUNCTIONS)))
    return "\n".join([_STUBS, *stubs])
