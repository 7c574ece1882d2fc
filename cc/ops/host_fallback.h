// Runs an op's CPU kernels when TensorFlow has placed it on a GPU that the CUDA kernels do not run on.
//
// Kernels are registered for all GPUs or for none, when the library loads. Which GPUs a program will use is
// not known by then, so the choice is made for each op and device, when TensorFlow makes the kernel.
#pragma once

#include <functional>

#include "tensorflow/core/framework/op_kernel.h"

namespace tf_spline::ops {

bool NeedsHostFallback(const tensorflow::DeviceBase& device);

// Calls compute with a CPU context that holds copies of the inputs, and copies its outputs back.
void ComputeOnHost(tensorflow::OpKernelContext* context,
                   const std::function<void(tensorflow::OpKernelContext*)>& compute);

}  // namespace tf_spline::ops
