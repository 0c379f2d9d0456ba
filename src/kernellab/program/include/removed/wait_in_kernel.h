// Lets a kernel wait for its children, as it could before CUDA 12. Only the simulator has this function.
#pragma once
#ifdef __CUDACC__

extern "C" __device__ cudaError_t __cudaCDP2DeviceSynchronize();

__host__ __device__ inline cudaError_t kl_device_synchronize() {
#ifdef __CUDA_ARCH__
    return __cudaCDP2DeviceSynchronize();
#else
    return cudaDeviceSynchronize();
#endif
}
#define cudaDeviceSynchronize kl_device_synchronize
#endif
