// Features are float or double, or on the GPU also half precision (float16 or bfloat16). Coordinates, weights
// and sums are always in *full* precision: float or double.
#pragma once

#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define TFS_FOR_FEATURE_TYPES(apply) apply(float) apply(double) apply(Half) apply(BFloat16)
#else
struct __half;
struct __nv_bfloat16;
#define TFS_FOR_FEATURE_TYPES(apply) apply(float) apply(double)
#endif

namespace tf_spline {

using Half = __half;
using BFloat16 = __nv_bfloat16;

// The type of the coordinates, weights and sums that go with features of type T.
template <typename T>
using Full = std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace tf_spline
