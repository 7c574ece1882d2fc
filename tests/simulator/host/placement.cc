// Replaces cc/ops/placement.cc, and sends the ops that TensorFlow places on the CPU to the CUDA kernels.
#include "cc/ops/placement.h"

#include <set>

#include "tensorflow/core/framework/memory_types.h"
#include "tensorflow/core/platform/tensor_float_32_utils.h"

#include "tests/simulator/host/stream.h"
#include "tests/simulator/ptx/options.h"

namespace simulator {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

// Hiding the GPUs hides the simulated one too.
bool IsVisible() {
  const char* const devices = std::getenv("CUDA_VISIBLE_DEVICES");
  return !devices || (devices[0] != '\0' && devices[0] != '-');
}

// The op's tensors that a GPU would hold. Outputs are filled with garbage when they are first seen.
class DeviceTensors {
 public:
  explicit DeviceTensors(OpKernelContext* context) : context_(context) {
    const absl::Status status = tensorflow::MemoryTypesForNode(
        tensorflow::OpRegistry::Global(), tensorflow::DeviceType(tensorflow::DEVICE_GPU),
        context->op_kernel().def(), &inputs_, &outputs_);
    if (!status.ok()) throw std::runtime_error(status.ToString());
    for (int i = 0; i < context->num_inputs(); ++i) {
      if (inputs_[i] == tensorflow::DEVICE_MEMORY) Add(context->input(i), /*writable=*/false);
    }
  }

  std::vector<Region> operator()() {
    for (int i = 0; i < context_->num_outputs(); ++i) {
      const Tensor* const output = context_->mutable_output(i);
      if (output && outputs_[i] == tensorflow::DEVICE_MEMORY) Add(*output, /*writable=*/true);
    }
    return regions_;
  }

 private:
  void Add(const Tensor& tensor, bool writable) {
    if (tensor.dtype() == tensorflow::DT_VARIANT || tensor.NumElements() == 0) return;
    if (!seen_.insert(tensor.data()).second && writable) return;
    const Region& region = regions_.emplace_back(Region::At(tensor.data(), tensor.TotalBytes(), writable));
    if (writable) Initialise({region.data, region.size});
  }

  OpKernelContext* context_;
  tensorflow::MemoryTypeVector inputs_, outputs_;
  std::set<const void*> seen_;
  std::vector<Region> regions_;
};

}  // namespace
}  // namespace simulator

std::optional<tf_spline::Gpu> tf_spline::ops::GpuOf(tensorflow::OpKernelContext* context) {
  using namespace simulator;
  if (!IsVisible()) return std::nullopt;
  const auto stream =
      std::make_shared<Stream>(Stream{context->op_kernel().type_string(), DeviceTensors(context)});
  stream->tensors();
  // The allocator keeps the stream alive.
  const auto allocate = [stream](int64_t bytes) {
    std::shared_ptr<void> memory = Allocate(bytes);
    if (!memory) throw OutOfMemory("the simulated GPU cannot allocate " + std::to_string(bytes) + " bytes");
    return memory;
  };
  return Gpu{{allocate}, stream.get(), tensorflow::tensor_float_32_execution_enabled()};
}

const char* tf_spline_cpu_kernels() {
  static const std::string simulated = "simulated sm_" + std::to_string(simulator::GetOptions().architecture);
  return simulator::IsVisible() ? simulated.c_str() : tf_spline::IsaName(tf_spline::ChosenIsa());
}
