// Whether the CUDA kernels of this build run on a GPU, and the message for the user if they do not.
//
// Nothing here loads or initialises the driver, which would break fork and freeze CUDA_VISIBLE_DEVICES. It is
// only queried after TensorFlow has done both.
#pragma once

namespace tf_spline::ops {

// Takes CUDA's ordinal of the GPU. If the result is false, prints the reason, once per process.
bool CudaKernelsRunOn(int gpu);

// For a build without CUDA kernels, whose ops TensorFlow never places on a GPU.
void WarnIfGpuIsUnused();

}  // namespace tf_spline::ops

// Read through ctypes by tf_spline/ops/library.py.
#pragma GCC visibility push(default)
extern "C" {

// What the CUDA kernels were built for. Empty if there are none.
const char* tf_spline_cuda_kernels();

// Why they do not run on a GPU of this compute capability, such as 75, and the remedy. Empty if they do.
const char* tf_spline_gpu_problem(int capability);
}
#pragma GCC visibility pop
