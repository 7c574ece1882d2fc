// A spline plan as the value of a variant tensor, which keeps its layout out of SavedModels and cannot be
// forged.
//
// The handle is only a cache. A convolution uses it if it was made from that convolution's own tensors, and
// otherwise (on another device, say) makes a plan for itself.
#pragma once

#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/framework/variant_op_registry.h"

#include "cc/ops/binding.h"
#include "cc/spline/plan.h"

namespace tf_spline::ops {

struct PlanHandle {
  Tensor edges, pseudo;  // holding them keeps their buffers from being reused or changed in place
  const tensorflow::DeviceBase* device = nullptr;
  std::shared_ptr<const void> plan;

  template <typename T, typename Device>
  static PlanHandle Make(const Device& device, const Call& call, int edges, int pseudo,
                         const spline::Grid& grid) {
    const spline::Pseudo<T> values{call.In<T>(pseudo), call.Input(pseudo).dim_size(0), grid};
    return {call.Input(edges), call.Input(pseudo), call.context->device(),
            call.WithIndices(edges, [&](const auto* ids) { return spline::MakePlan(device, ids, values); })};
  }

  template <typename T>
  const spline::Plan<T>& Get() const {
    return *static_cast<const spline::Plan<T>*>(plan.get());
  }

  template <typename T>
  bool Matches(const Call& call, int edges_input, int pseudo_input, const spline::Grid& grid) const {
    const auto same = [](const Tensor& a, const Tensor& b) {
      return a.data() == b.data() && a.dtype() == b.dtype() && a.IsSameSize(b);
    };
    return device == call.context->device() && same(edges, call.Input(edges_input)) &&
           same(pseudo, call.Input(pseudo_input)) && Get<T>().pseudo.grid == grid;
  }

  // TensorFlow's variant protocol. A serialised handle is deserialised as an empty one.
  static constexpr const char* kTypeName = "TfSplinePlan";
  std::string TypeName() const { return kTypeName; }
  void Encode(tensorflow::VariantTensorData*) const {}
  bool Decode(const tensorflow::VariantTensorData&) { return true; }
};

}  // namespace tf_spline::ops
