// Gradient tapes copy a function's intermediate tensors between devices, and make and add zeros of them.
#include "cc/ops/plan_handle.h"

namespace tensorflow {
namespace {

using tf_spline::ops::PlanHandle;

absl::Status Copy(const PlanHandle& from, PlanHandle* to, UnaryVariantOpRegistry::AsyncTensorDeviceCopyFn) {
  *to = from;
  return absl::OkStatus();
}

absl::Status ZerosLike(OpKernelContext*, const PlanHandle&, PlanHandle*) { return absl::OkStatus(); }
absl::Status Add(OpKernelContext*, const PlanHandle&, const PlanHandle&, PlanHandle*) {
  return absl::OkStatus();
}

REGISTER_UNARY_VARIANT_DECODE_FUNCTION(PlanHandle, PlanHandle::kTypeName);
REGISTER_UNARY_VARIANT_UNARY_OP_FUNCTION(ZEROS_LIKE_VARIANT_UNARY_OP, DEVICE_CPU, PlanHandle, ZerosLike);
REGISTER_UNARY_VARIANT_UNARY_OP_FUNCTION(ZEROS_LIKE_VARIANT_UNARY_OP, DEVICE_GPU, PlanHandle, ZerosLike);
REGISTER_UNARY_VARIANT_BINARY_OP_FUNCTION(ADD_VARIANT_BINARY_OP, DEVICE_CPU, PlanHandle, Add);
REGISTER_UNARY_VARIANT_BINARY_OP_FUNCTION(ADD_VARIANT_BINARY_OP, DEVICE_GPU, PlanHandle, Add);
INTERNAL_REGISTER_UNARY_VARIANT_DEVICE_COPY_FUNCTION(PlanHandle, VariantDeviceCopyDirection::HOST_TO_DEVICE,
                                                     Copy);
INTERNAL_REGISTER_UNARY_VARIANT_DEVICE_COPY_FUNCTION(PlanHandle, VariantDeviceCopyDirection::DEVICE_TO_HOST,
                                                     Copy);
INTERNAL_REGISTER_UNARY_VARIANT_DEVICE_COPY_FUNCTION(PlanHandle, VariantDeviceCopyDirection::DEVICE_TO_DEVICE,
                                                     Copy);

}  // namespace
}  // namespace tensorflow
