#include "cc/ops/placement.h"

#include "tensorflow/core/platform/tensor_float_32_utils.h"
#include "xla/stream_executor/stream.h"

#include "cc/ops/binding.h"

namespace tf_spline::ops {

std::optional<Gpu> GpuOf(OpKernelContext* context) {
  if (OnCpu(context)) return std::nullopt;
  return Gpu{MemoryOf(context), context->op_device_context()->stream()->platform_specific_handle().stream,
             tensorflow::tensor_float_32_execution_enabled()};
}

}  // namespace tf_spline::ops

const char* tf_spline_cpu_kernels() { return tf_spline::IsaName(tf_spline::ChosenIsa()); }
