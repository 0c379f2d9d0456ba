// Programmatic dependent launch, from sm_90 on. A kernel whose `starts_early` is set
// may start while those before it in its stream are still running. On older GPUs it
// never does, and these functions are empty.
#pragma once

// The next kernel may start once every block of this one has said so, or has ended.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Waits until the kernel before has ended, and its writes can be seen. Until then a
// thread must write nothing to global memory, and read only what no recent kernel
// wrote.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
