#include "cc/ops/host_fallback.h"

#include <vector>

#include "tensorflow/core/framework/device.h"

#include "cc/ops/gpu_support.h"
#include "cc/runtime/error.h"

namespace tf_spline::ops {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

// A CPU device: host memory, and the process's thread pool, which the GPU device also exposes.
class HostDevice : public tensorflow::DeviceBase {
 public:
  explicit HostDevice(const DeviceBase& gpu) : DeviceBase(gpu.env()), gpu_(gpu) {}

  tensorflow::Allocator* GetAllocator(tensorflow::AllocatorAttributes) override {
    return tensorflow::cpu_allocator();
  }
  const CpuWorkerThreads* tensorflow_cpu_worker_threads() const override {
    return gpu_.tensorflow_cpu_worker_threads();
  }
  const std::string& name() const override { return gpu_.name(); }  // for messages

 private:
  const DeviceBase& gpu_;
};

void Check(const absl::Status& status) {
  if (absl::IsResourceExhausted(status)) throw OutOfMemory(std::string(status.message()));
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

tensorflow::Device* DeviceOf(OpKernelContext* context) {
  return static_cast<tensorflow::Device*>(context->device());
}

bool IsOnHost(const Tensor& tensor, tensorflow::MemoryType declared) {
  return declared == tensorflow::HOST_MEMORY || tensor.dtype() == tensorflow::DT_VARIANT;
}

// Both copies wait for the work that is queued on the op's stream, and return when they are done.
Tensor InputOnHost(OpKernelContext* context, int i) {
  const Tensor& input = context->input(i);
  if (IsOnHost(input, context->input_memory_type(i))) return input;
  Tensor copy(tensorflow::cpu_allocator(), input.dtype(), input.shape());
  if (!copy.IsInitialized()) throw std::bad_alloc();
  Check(context->op_device_context()->CopyDeviceTensorToCPUSync(&input, "", DeviceOf(context), &copy));
  return copy;
}

void SetOutputFromHost(OpKernelContext* context, int i, const Tensor& result) {
  if (IsOnHost(result, context->output_memory_type(i))) return context->set_output(i, result);
  Tensor* output;
  Check(context->allocate_output(i, result.shape(), &output));
  Check(context->op_device_context()->CopyCPUTensorToDeviceSync(&result, DeviceOf(context), output));
}

}  // namespace

bool NeedsHostFallback(const tensorflow::DeviceBase& device) {
  if (const auto* gpu = device.tensorflow_accelerator_device_info()) return !CudaKernelsRunOn(gpu->gpu_id);
  WarnIfGpuIsUnused();
  return false;
}

void ComputeOnHost(OpKernelContext* context, const std::function<void(OpKernelContext*)>& compute) {
  std::vector<Tensor> copies(context->num_inputs());
  std::vector<tensorflow::TensorValue> inputs;
  for (int i = 0; i < context->num_inputs(); ++i) {
    copies[i] = InputOnHost(context, i);
    inputs.emplace_back(&copies[i]);
  }
  const std::vector<tensorflow::AllocatorAttributes> output_attributes(context->num_outputs());
  HostDevice device(*context->device());

  OpKernelContext::Params params;
  params.op_kernel = const_cast<tensorflow::OpKernel*>(&context->op_kernel());
  params.device = &device;
  params.inputs = inputs;
  params.output_attr_array = output_attributes.data();
  OpKernelContext host(&params);
  compute(&host);
  for (int i = 0; i < context->num_outputs(); ++i) SetOutputFromHost(context, i, *host.mutable_output(i));
}

}  // namespace tf_spline::ops
