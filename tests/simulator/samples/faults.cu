// Kernels with one deliberate bug each, and the same kernels without it.
#define KERNEL extern "C" __global__ void

constexpr int kThreads = 64;

KERNEL ReadPastEnd(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x + 1]; }

KERNEL WriteBeforeStart(const int*, int* out) { out[int(threadIdx.x) - 1] = 1; }

KERNEL MisalignedRead(const int* in, int* out) {
  out[0] = reinterpret_cast<const int4*>(in + 1)->x + reinterpret_cast<const int4*>(in + 1)->y;
}

KERNEL SharedPastEnd(const int* in, int* out) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x + 1] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}

KERNEL LocalPastEnd(const int* in, int* out) {
  int values[40];
  for (int i = 0; i < 40; ++i) values[i] = in[i];
  out[threadIdx.x] = values[in[threadIdx.x]];
}

KERNEL RacingWrites(const int* in, int* out) {
  __shared__ int last;
  if (threadIdx.x % 32 == 0) last = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = last;
}

KERNEL RacingAtomic(const int* in, int* out) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  atomicAdd(&total, in[threadIdx.x]);
  __syncthreads();
  out[threadIdx.x] = total;
}

// Reverses the input through shared memory, twice.
template <bool kBarrierAfterWrite, bool kBarrierAfterRead>
__device__ void ReverseTwice(const int* in, int* out) {
  __shared__ int tile[kThreads];
  int value = in[threadIdx.x];
  for (int turn = 0; turn < 2; ++turn) {
    tile[threadIdx.x] = value;
    if (kBarrierAfterWrite) __syncthreads();
    value = tile[blockDim.x - 1 - threadIdx.x];
    if (kBarrierAfterRead) __syncthreads();
  }
  out[threadIdx.x] = value;
}

KERNEL WithBarriers(const int* in, int* out) { ReverseTwice<true, true>(in, out); }
KERNEL NoBarrierAfterWrite(const int* in, int* out) { ReverseTwice<false, true>(in, out); }
KERNEL NoBarrierAfterRead(const int* in, int* out) { ReverseTwice<true, false>(in, out); }

// Neighbouring lanes write each other's element.
template <bool kWarpBarrier>
__device__ void SwapInWarp(const int* in, int* out) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x ^ 1] = in[threadIdx.x ^ 1];
  if (kWarpBarrier) __syncwarp();
  out[threadIdx.x] = tile[threadIdx.x];
}

KERNEL WithWarpBarrier(const int* in, int* out) { SwapInWarp<true>(in, out); }
KERNEL NoWarpBarrier(const int* in, int* out) { SwapInWarp<false>(in, out); }

KERNEL DivergentBarrier(const int* in, int* out) {
  if (threadIdx.x < 32) __syncthreads();
  out[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
}

KERNEL DivergentShuffle(const int* in, int* out) {
  if (threadIdx.x % 2) out[threadIdx.x] = __shfl_xor_sync(0xffffffff, in[threadIdx.x], 1);
  __syncthreads();
}

KERNEL EndlessWait(const int* in, int*) {
  while (*static_cast<const volatile int*>(in) == 0) continue;
}

KERNEL FloatAtomic(const int*, float* out) { atomicAdd(out, 1.0f); }

KERNEL UnsetShared(float* out) {
  __shared__ float tile[kThreads];
  if (threadIdx.x == 0) tile[0] = 1;
  __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}

KERNEL LastWriterWins(int* out) {
  if (threadIdx.x % 32 == 0) *out = blockIdx.x * blockDim.x + threadIdx.x;
}
