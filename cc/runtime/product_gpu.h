// A 64 x 64 tile of a matrix product per thread block, for operands that are computed as they are read.
//
// Both operands pass through shared memory 32 deep at a time. Each of four warps owns 16 rows of the result,
// in the register layout of mma.m16n8k8: on tensor cores if TF32 is allowed, and with plain arithmetic if
// not.
#pragma once

#include <type_traits>

#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

constexpr int kTile = 64, kTileDepth = 32, kProductThreads = 128, kStrip = 8;

// Neighbouring values of an operand, which one thread fetches.
template <typename T>
struct alignas(16) Strip {
  T value[kStrip] = {};

  // Adds `scale` times the first `count` values at `from`.
  __device__ void Add(const T* from, int count, T scale) {
    if (count == kStrip && reinterpret_cast<uintptr_t>(from) % 16 == 0) {
      const Strip loaded = *reinterpret_cast<const Strip*>(from);
#pragma unroll
      for (int i = 0; i < kStrip; ++i) value[i] += scale * loaded.value[i];
    } else {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) value[i] += i < count ? scale * from[i] : 0;
    }
  }
};

template <typename T>
__device__ Strip<T> ReadStrip(const T* from, int count) {
  Strip<T> strip;
  strip.Add(from, count, 1);
  return strip;
}

// One side of a product: `size` rows of the left matrix, or columns of the right one. fetch(line, at, count)
// returns the Strip that starts `at` values into a line. Lines are rows or columns if strips run along the
// depth, and otherwise steps in depth.
template <typename Fetcher>
struct Operand {
  int size;
  bool along_depth;
  Fetcher fetch;
};

template <typename Fetcher>
__device__ Operand<Fetcher> MakeOperand(int64_t remaining, bool along_depth, Fetcher fetch) {
  return {int(Min<int64_t>(remaining, kTile)), along_depth, fetch};
}

__device__ inline float RoundToTf32(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return __uint_as_float(bits);
}

__device__ inline void TensorCoreStep(const float (&a)[4], float b0, float b1, float (&sum)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

// An operand's part in shared memory. Either layout is padded so that a warp reads its fragment from 32
// banks.
template <typename T>
struct Staged {
  static constexpr int kAlong = kTileDepth + 4, kAcross = kTile + 8, kValues = kTile * kAlong;
  static_assert(kValues == kTileDepth * kAcross);
  T* data;
  bool along_depth;

  __device__ T operator()(int index, int p) const {
    return data[along_depth ? index * kAlong + p : p * kAcross + index];
  }

  // All that lies outside the operand becomes 0.
  template <bool kTf32, typename Fetcher>
  __device__ void Fill(const Operand<Fetcher>& operand, int64_t first, int depth) const {
    const int width = along_depth ? kTileDepth : kTile;
    const int lines = along_depth ? operand.size : depth, length = along_depth ? depth : operand.size;
#pragma unroll
    for (int i = 0; i < kTile * kTileDepth; i += kProductThreads * kStrip) {
      const int line = (i + threadIdx.x * kStrip) / width, at = (i + threadIdx.x * kStrip) % width;
      Strip<T> strip;
      if (line < lines && at < length) {
        strip = operand.fetch(along_depth ? line : first + line, along_depth ? first + at : at,
                              Min(length - at, +kStrip));
      }
      if constexpr (kTf32) {
#pragma unroll
        for (int j = 0; j < kStrip; ++j) strip.value[j] = RoundToTf32(strip.value[j]);
      }
      *reinterpret_cast<Strip<T>*>(data + line * (along_depth ? kAlong : kAcross) + at) = strip;
    }
  }
};

// Calls emit(row, column, value) for each value of the tile. All kProductThreads threads must call this.
template <typename T, bool kTf32, typename Left, typename Right, typename Emit>
__device__ void TileProduct(const Operand<Left>& left, const Operand<Right>& right, int64_t depth,
                            Emit emit) {
  __shared__ __align__(16) T shared[2 * Staged<T>::kValues];
  const Staged<T> a{shared, left.along_depth}, b{shared + Staged<T>::kValues, right.along_depth};
  const int top = threadIdx.x / 32 * 16, group = threadIdx.x % 32 / 4, member = threadIdx.x % 4,
            row = top + group;
  T sum[kTile / 8][4] = {};
  for (int64_t first = 0; first < depth; first += kTileDepth) {
    const int steps = Min<int64_t>(depth - first, kTileDepth);
    __syncthreads();
    a.template Fill<kTf32>(left, first, steps);
    b.template Fill<kTf32>(right, first, steps);
    __syncthreads();
    for (int p = 0; p < steps && top < left.size; p += kTf32 ? 8 : 1) {
      const int k = kTf32 ? p + member : p;
      const T mine[4] = {a(row, k), a(row + 8, k), kTf32 ? a(row, k + 4) : 0, kTf32 ? a(row + 8, k + 4) : 0};
#pragma unroll
      for (int n = 0; n < kTile / 8; ++n) {
        if (8 * n >= right.size) continue;
        if constexpr (kTf32) {
          TensorCoreStep(mine, b(8 * n + group, k), b(8 * n + group, k + 4), sum[n]);
        } else {
#pragma unroll
          for (int i = 0; i < 4; ++i) sum[n][i] += mine[i / 2] * b(8 * n + 2 * member + i % 2, k);
        }
      }
    }
  }
#pragma unroll
  for (int n = 0; n < kTile / 8; ++n) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int r = row + i / 2 * 8, c = 8 * n + 2 * member + i % 2;
      if (r < left.size && c < right.size) emit(r, c, sum[n][i]);
    }
  }
}

template <typename Work, bool kTf32>
__global__ void __launch_bounds__(kProductThreads) ProductKernel(const __grid_constant__ Work work) {
  work.template Run<kTf32>(blockIdx.x);
}

// Runs work.Run<kTf32>(block) in each of `blocks` thread blocks.
template <typename T, typename Work>
void LaunchProducts(const Gpu& device, int64_t blocks, const Work& work) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  Launch(device, blocks, kProductThreads,
         device.allow_tf32 ? ProductKernel<Work, kFloat> : ProductKernel<Work, false>, work);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
