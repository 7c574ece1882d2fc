// A bitset of a small graph's nodes. One per node is the graph's adjacency matrix, which keeps the edges
// sorted and free of duplicates at no cost.
#pragma once

#include "cc/runtime/target.h"

namespace tf_spline::graph {
inline namespace TFS_TARGET {

// On a GPU, two adjacency matrices take 16 KiB of a block's shared memory.
constexpr int kSmallGraphNodes = kOnGpu ? 256 : 128;

#ifdef __CUDA_ARCH__
TFS_INLINE int CountBits(uint64_t word) { return __popcll(word); }
TFS_INLINE int LowestBit(uint64_t word) { return __ffsll(word) - 1; }
#else
TFS_INLINE int CountBits(uint64_t word) { return __builtin_popcountll(word); }
TFS_INLINE int LowestBit(uint64_t word) { return __builtin_ctzll(word); }
#endif

struct NodeSet {
  static constexpr int kWords = kSmallGraphNodes / 64;
  unsigned long long words[kWords];

  TFS_DEVICE void Add(uint32_t node) { words[node / 64] |= uint64_t{1} << node % 64; }
  TFS_DEVICE void Remove(uint32_t node) { words[node / 64] &= ~(uint64_t{1} << node % 64); }
  TFS_DEVICE bool Has(uint32_t node) const { return words[node / 64] >> node % 64 & 1; }

#ifdef __CUDACC__
  __device__ void AtomicAdd(uint32_t node) { atomicOr(&words[node / 64], uint64_t{1} << node % 64); }
#endif

  TFS_DEVICE void AddAll(const NodeSet& others) {
    for (int w = 0; w < kWords; ++w) words[w] |= others.words[w];
  }

  TFS_DEVICE int Size() const {
    int size = 0;
    for (const uint64_t word : words) size += CountBits(word);
    return size;
  }

  TFS_DEVICE NodeSet Intersection(NodeSet others) const {
    for (int w = 0; w < kWords; ++w) others.words[w] &= words[w];
    return others;
  }

  template <typename Visit>
  TFS_DEVICE void ForEachNode(Visit visit) const {
    for (int w = 0; w < kWords; ++w) {
      for (uint64_t bits = words[w]; bits; bits &= bits - 1) visit(64 * w + LowestBit(bits));
    }
  }
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::graph
