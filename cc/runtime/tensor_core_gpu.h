// The tensor-core instructions of sm_75 and later. All lanes of a warp must call them together.
//
// Counted in bytes, TF32 and both half-precision types have the same layout. A *fragment* is 16 rows (or
// columns) by 32 bytes of depth. Lane 4 * group + member holds word `member` of each of its four quarters:
//
//   word[0]: row `group`, first 16 bytes        word[2]: row `group`, last 16 bytes
//   word[1]: row `group + 8`, first 16 bytes    word[3]: row `group + 8`, last 16 bytes
#pragma once

#include "cc/runtime/precision.h"
#include "cc/runtime/target.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// Whether the architecture being compiled has tensor cores for T. For device code only. Those of sm_70 have
// another layout, and are not used.
template <typename T>
#if __CUDA_ARCH__ >= 800
constexpr bool kHasTensorCores = sizeof(T) <= 4;
#elif __CUDA_ARCH__ >= 750
constexpr bool kHasTensorCores = std::is_same_v<T, Half>;
#else
constexpr bool kHasTensorCores = false;
#endif

constexpr int kFragmentWords = 4;

struct Fragment {
  unsigned word[kFragmentWords];
};

__device__ inline float RoundToTf32(float value) {
  unsigned bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));  // one instruction, where the other takes four
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#endif
  return __uint_as_float(bits);
}

// Lane 8 * q + i points to line i of quarter q: 16 bytes of shared memory. With kTransposed, a line is one
// step in depth, and holds a 16-bit value for each of 8 rows.
template <bool kTransposed>
__device__ Fragment LoadFragment(const void* line) {
  Fragment f;
#define TFS_LDMATRIX(layout)                                                             \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(f.word[0]), "=r"(f.word[1]), "=r"(f.word[2]), "=r"(f.word[3])      \
               : "r"(unsigned(__cvta_generic_to_shared(line)))                           \
               : "memory")
  if constexpr (kTransposed) TFS_LDMATRIX(".trans");
  if constexpr (!kTransposed) TFS_LDMATRIX("");
#undef TFS_LDMATRIX
  return f;
}

// Adds the product of 16 rows with the first or last 8 columns of `right`. sum[i] is in row
// group + 8 * (i / 2) and column 2 * member + i % 2.
template <typename T>
__device__ void MultiplyFragments(const Fragment& left, const Fragment& right, int last, float (&sum)[4]) {
#if __CUDA_ARCH__ < 800  // has only half of the depth in one instruction
  TFS_UNROLL for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(left.word[2 * half]), "r"(left.word[2 * half + 1]), "r"(right.word[last + 2 * half]));
  }
#else
#define TFS_MMA(shape, type)                                                                 \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                       \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                  \
               : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                      \
               : "r"(left.word[0]), "r"(left.word[1]), "r"(left.word[2]), "r"(left.word[3]), \
                 "r"(right.word[last]), "r"(right.word[last + 2]))
  if constexpr (std::is_same_v<T, float>) TFS_MMA("m16n8k8", "tf32");
  if constexpr (std::is_same_v<T, Half>) TFS_MMA("m16n8k16", "f16");
  if constexpr (std::is_same_v<T, BFloat16>) TFS_MMA("m16n8k16", "bf16");
#undef TFS_MMA
#endif
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
