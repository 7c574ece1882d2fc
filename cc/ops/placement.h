// Which kernels an op runs. tests/simulator/ links its own definitions in place of placement.cc.
#pragma once

#include <optional>

#include "tensorflow/core/framework/op_kernel.h"

#include "cc/runtime/device.h"

namespace tf_spline::ops {

// Empty if the op is to run its CPU kernels.
std::optional<Gpu> GpuOf(tensorflow::OpKernelContext* context);

}  // namespace tf_spline::ops

// What the ops that TensorFlow places on the CPU run. Read through ctypes by tf_spline.ops.kernel_info.
extern "C" __attribute__((visibility("default"))) const char* tf_spline_cpu_kernels();
