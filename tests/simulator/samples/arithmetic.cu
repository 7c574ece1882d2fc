// Kernels that apply a list of operations to each thread's pair of values. Row i of `out` gets the ith.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#define KERNEL extern "C" __global__ void

template <typename T, typename... Results>
__device__ void Put(T* out, Results... results) {
  int row = 0;
  ((out[row++ * blockDim.x + threadIdx.x] = T(results)), ...);
}

template <typename T>
__device__ void Integers(const T* in, T* out) {
  using U = std::make_unsigned_t<T>;
  const T a = in[threadIdx.x], b = in[blockDim.x + threadIdx.x];
  const int by = b & (8 * sizeof(T) - 1);
  Put(out, U(a) + U(b), U(a) - U(b), U(a) * U(b), a / b, a % b, a / 7, min(a, b), max(a, b), a & b, a | b,
      a ^ ~b, U(a) << by, a >> by, a < b, a >= b, int8_t(a), uint16_t(a), (a >> 5) & 63);
}

KERNEL int32(const int32_t* in, int32_t* out) { Integers(in, out); }
KERNEL uint32(const uint32_t* in, uint32_t* out) { Integers(in, out); }
KERNEL int64(const int64_t* in, int64_t* out) { Integers(in, out); }
KERNEL uint64(const uint64_t* in, uint64_t* out) { Integers(in, out); }

KERNEL Bits(const uint32_t* in, uint32_t* out) {
  const uint32_t a = in[threadIdx.x], b = in[blockDim.x + threadIdx.x];
  const uint64_t both = uint64_t{b} << 32 | a;
  Put(out, __popc(a), __clz(a), __ffs(a), __brev(a), __popcll(both), __clzll(both), __umulhi(a, b),
      __funnelshift_l(a, b, 7), __funnelshift_r(a, b, b), __byte_perm(a, b, 0x5140), __fns(a, 0, 2));
}

template <typename T>
__device__ void Reals(const T* in, T* out) {
  const T a = in[threadIdx.x], b = in[blockDim.x + threadIdx.x];
  Put(out, a + b, a * b, a / b, -a, fabs(a), fmin(a, b), fmax(a, b), copysign(a, b), floor(a), ceil(a),
      trunc(a), rint(a), sqrt(a), rsqrt(a), exp(a), log(a), a < b, !(a >= b), a != b, isfinite(a), float(a));
}

KERNEL float32(const float* in, float* out) { Reals(in, out); }
KERNEL float64(const double* in, double* out) { Reals(in, out); }

KERNEL Downcast(const float* in, float* out) {
  const float a = in[threadIdx.x], b = in[blockDim.x + threadIdx.x];
  const float2 halves = __half22float2(__floats2half2_rn(a, b));
  const float2 bfloats = __bfloat1622float2(__floats2bfloat162_rn(a, b));
  Put(out, __half(a), halves.x, halves.y, __nv_bfloat16(a), bfloats.x, bfloats.y, __float2int_rz(a),
      __float2int_rd(a), __saturatef(a));
}
