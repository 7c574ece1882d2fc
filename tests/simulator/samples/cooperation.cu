// Kernels whose threads work together: warp collectives, atomics, barriers, and CUB's block algorithms.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#define KERNEL extern "C" __global__ void

constexpr unsigned kWholeWarp = 0xffffffff;
constexpr int kThreads = 128, kItems = 4;

// Row i of `out` gets the ith result.
template <typename... Results>
__device__ void Put(int* out, Results... results) {
  int row = 0;
  ((out[row++ * blockDim.x + threadIdx.x] = results), ...);
}

KERNEL Shuffles(const int* in, int* out) {
  const int a = in[threadIdx.x];
  Put(out, __shfl_sync(kWholeWarp, a, 3), __shfl_sync(kWholeWarp, a, 3, 8), __shfl_up_sync(kWholeWarp, a, 2),
      __shfl_down_sync(kWholeWarp, a, 2, 16), __shfl_xor_sync(kWholeWarp, a, 5),
      __shfl_xor_sync(kWholeWarp, double(a), 1));
}

KERNEL Votes(const int* in, int* out) {
  const int a = in[threadIdx.x];
  const unsigned same = __match_any_sync(kWholeWarp, a), half = threadIdx.x < 16 ? 0xffff : 0xffff0000;
  Put(out, __ballot_sync(kWholeWarp, a > 2), __any_sync(half, a == 0), __all_sync(half, a > 0), same,
      __match_any_sync(kWholeWarp, int64_t{a} << 40), __syncthreads_count(a > 2), __syncthreads_or(a > 99),
      __syncthreads_and(a >= 0));
}

#if __CUDA_ARCH__ >= 800
KERNEL Reductions(const int* in, int* out) {
  const int a = in[threadIdx.x];
  Put(out, __reduce_add_sync(kWholeWarp, a), __reduce_min_sync(kWholeWarp, a),
      __reduce_max_sync(kWholeWarp, unsigned(a)),
      __reduce_or_sync(__match_any_sync(kWholeWarp, a % 2 != 0), a));
}
#endif

__device__ void Update(int* values, int a) {
  atomicAdd(&values[0], a);
  atomicMin(&values[1], a);
  atomicMax(&values[2], a);
  atomicOr(&values[3], a);
  for (int seen = 0, expected = 1; seen != expected;) seen = atomicCAS(&values[4], expected = seen, seen ^ a);
}

// out[0:5] is updated directly, and out[5:10] by way of dynamic shared memory.
KERNEL Atomics(const int* in, int* out) {
  extern __shared__ int values[];
  if (threadIdx.x < 5) values[threadIdx.x] = 0;
  __syncthreads();
  Update(out, in[threadIdx.x]);
  Update(values, in[threadIdx.x]);
  __threadfence();
  __syncthreads();
  if (threadIdx.x < 5) out[5 + threadIdx.x] = values[threadIdx.x];
}

// Some threads read shared memory and others global memory, through one generic pointer.
KERNEL GenericPointers(const int* in, int* out) {
  __shared__ int negated[kThreads];
  negated[threadIdx.x] = -in[threadIdx.x];
  __syncthreads();
  const int* volatile const from = in[threadIdx.x] < 0 ? negated : in;
  out[threadIdx.x] = from[threadIdx.x];
}

KERNEL BlockSort(const long long* in, int* order) {
  using Sort = cub::BlockRadixSort<long long, kThreads, kItems, int>;
  __shared__ Sort::TempStorage storage;
  long long keys[kItems];
  int places[kItems];
  for (int i = 0; i < kItems; ++i) keys[i] = in[places[i] = threadIdx.x * kItems + i];
  Sort(storage).Sort(keys, places);
  for (int i = 0; i < kItems; ++i) order[threadIdx.x * kItems + i] = places[i];
}

template <cub::BlockScanAlgorithm kAlgorithm>
__device__ int PrefixSum(int value) {
  using Scan = cub::BlockScan<int, kThreads, kAlgorithm>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).InclusiveSum(value, value);
  return value;
}

KERNEL BlockSums(const int* in, int* out) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const int a = in[threadIdx.x];
  Put(out, PrefixSum<cub::BLOCK_SCAN_RAKING>(a), PrefixSum<cub::BLOCK_SCAN_WARP_SCANS>(a),
      Reduce(storage).Sum(a));
}

// Each thread stores 4 bytes, at in[0] values from its neighbour's.
KERNEL StridedReals(const float* in, float* out) {
  out[(blockIdx.x * blockDim.x + threadIdx.x) * int(in[0])] = in[0] * 3;
}

KERNEL Indices(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x + 1; }
