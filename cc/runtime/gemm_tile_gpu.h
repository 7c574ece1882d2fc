// A 128 x 64 GEMM tile per thread block, for operands that are gathered as they are read.
//
// The loop over the depth is software-pipelined: while one step is multiplied from shared memory, the next is
// prefetched into registers. Each of four warps accumulates 32 rows of the result, in full precision and in
// the tensor cores' layout. Scalar arithmetic serves the types for which a GPU has no tensor cores, and
// floats if TF32 is not allowed.
#pragma once

#include "cc/runtime/operand_gpu.h"

namespace tf_spline {
inline namespace TFS_TARGET {

// A row per thread, and 64 accumulators in each thread's registers. These sizes have not been tuned on a GPU.
constexpr int kTileRows = 128, kTileColumns = 64;
static_assert(kTileRows <= kOverrun);

constexpr int kMaxDepth = 1 << 30;  // depths are counted in 32 bits

// This many sequential additions keep a relative error of at most about 1e-5 in float32.
constexpr int kAccurateAdditions = 1024;

// Split-K aims at this many blocks: two to three waves on a large GPU.
constexpr int64_t kTargetBlocks = 1024;

TFS_INLINE int64_t TileCount(int64_t rows, int64_t columns) {
  return CeilDiv(rows, kTileRows) * CeilDiv(columns, kTileColumns);
}

// The corner of a block's tile. Tiles are numbered row-major, and the numbering continues through further
// matrices of the same size.
TFS_INLINE int64_t TileRow(int64_t block, int64_t rows, int64_t columns) {
  return block % TileCount(rows, columns) / CeilDiv(columns, kTileColumns) * kTileRows;
}
TFS_INLINE int64_t TileColumn(int64_t block, int64_t columns) {
  return block % CeilDiv(columns, kTileColumns) * kTileColumns;
}

// All kGemmThreads threads must call each method.
template <typename T, bool kTensorCores>
class GemmTile {
 public:
  // A tensor core adds a fragment's depth, two packets, at a time.
  static constexpr int kAccurateDepth = kAccurateAdditions * (kTensorCores ? 2 * kPacket<T> : 1);

  // Takes how many rows and columns remain from the tile's corner on.
  __device__ GemmTile(int64_t rows, int64_t columns)
      : rows_(Min<int64_t>(rows, kTileRows)), columns_(Min<int64_t>(columns, kTileColumns)) {}

  template <bool kLeftAlongDepth, bool kRightAlongDepth, typename Left, typename Right>
  __device__ void Add(int depth, const OperandView<Left>& left, const OperandView<Right>& right) {
    constexpr bool kTf32 = kTensorCores && std::is_same_v<T, float>;
    Operand<T, kTileRows, kLeftAlongDepth, Left> a(Shared());
    Operand<T, kTileColumns, kRightAlongDepth, Right> b(Shared() + kTileRows * kSharedPackets);
    for (int step = -1; step * kStepDepth<T> < depth; ++step) {
      const int first = step * kStepDepth<T>, next = (step + 1) * kStepDepth<T>;
      if (first >= 0) {
        __syncthreads();
        a.template Stage<kTf32>(), b.template Stage<kTf32>();
        __syncthreads();
      }
      if (next < depth) a.Fetch(left, rows_, next, depth), b.Fetch(right, columns_, next, depth);
      if (first >= 0 && WarpRow() < rows_) Multiply(a, b, Min(next, depth) - first);
    }
  }

  __device__ void Clear() {
    TFS_UNROLL for (int band = 0; band < kBands; ++band) {
      TFS_UNROLL for (int j = 0; j < kThreadColumns; ++j) Sum(band, j) = 0;
    }
  }

  // Calls emit(row, column, Packet<Out, kCount>) for the packets that start within the tile's rows and
  // columns. Each warp transposes one band at a time through shared memory, so that the stores are coalesced.
  template <typename Out, int kCount = kPacket<Out>, typename Emitter>
  __device__ void Emit(Emitter emit) const {
    constexpr int kPitch = kTileColumns + kLaneGroups, kPackets = kTileColumns / kCount;
    Full<T>* const lines = reinterpret_cast<Full<T>*>(Shared()) + Warp() * kLaneGroups * kPitch;
    __syncthreads();
    TFS_UNROLL for (int band = 0; band < kBands; ++band) {
      TFS_UNROLL for (int j = 0; j < kThreadColumns; ++j) lines[Group() * kPitch + Column(j)] = Sum(band, j);
      __syncwarp();
      TFS_ROLLED for (int i = threadIdx.x % kWarpSize; i < kLaneGroups * kPackets; i += kWarpSize) {
        const int line = i / kPackets, row = Row(band, line), column = i % kPackets * kCount;
        if (row < rows_ && column < columns_) {
          emit(row, column, *reinterpret_cast<const Packet<Out, kCount>*>(lines + line * kPitch + column));
        }
      }
      __syncwarp();
    }
  }

  // Writes the scaled tile into a matrix with rows of `pitch` values. Unaligned rows take one value per lane,
  // which keeps the stores coalesced.
  template <typename Out>
  __device__ void Store(Out* corner, int64_t pitch, Full<T> scale) const {
    const auto store = [&](int row, int column, auto packet) {
      TFS_UNROLL for (auto& value : packet.value) value *= scale;
      packet.Store(corner + row * pitch + column);
    };
    IsPacketAligned(corner, pitch) ? Emit<Out>(store) : Emit<Out, 1>(store);
  }

  // Calls emit(row, dot) with each row's dot product with the values at other(row).
  template <typename Other, typename Emitter>
  __device__ void EmitDots(Other other, Emitter emit) const {
    TFS_UNROLL for (int band = 0; band < kBands; ++band) {
      const int row = Row(band, Group());
      const auto* const values = other(row < rows_ ? row : 0);
      Full<T> dot = 0;
      TFS_UNROLL for (int j = 0; j < kThreadColumns; ++j) {
        if (Column(j) < columns_) dot += Sum(band, j) * Full<T>(values[Column(j)]);
      }
      for (int lanes = 1; lanes < kGroupMembers; lanes *= 2)
        dot += __shfl_xor_sync(kFullWarpMask, dot, lanes);
      if (row < rows_ && Member() == 0) emit(row, dot);
    }
  }

 private:
  static constexpr int kSharedPackets = kStepPackets + 1;  // per row or column; the last is padding
  static constexpr int kWarpRows = kTileRows / (kGemmThreads / kWarpSize);
  static constexpr int kBands = kWarpRows / kLaneGroups;  // A band has one row for each group of lanes.
  static constexpr int kThreadColumns = kTileColumns / kGroupMembers;
  static constexpr int kMmaColumns = 2 * kGroupMembers;  // Each member holds a pair of them.
  static constexpr int kMmaSums = 4;                     // per lane and instruction: that pair, in two bands

  __device__ static PacketBytes* Shared() {
    __shared__ PacketBytes shared[(kTileRows + kTileColumns) * kSharedPackets];
    return shared;
  }

  __device__ static int Warp() { return threadIdx.x / kWarpSize; }
  __device__ static int Group() { return threadIdx.x % kWarpSize / kGroupMembers; }
  __device__ static int Member() { return threadIdx.x % kGroupMembers; }
  __device__ static int WarpRow() { return Warp() * kWarpRows; }

  // This thread holds Sum(band, j), in Row(band, Group()) and Column(j).
  __device__ static int Row(int band, int line) { return WarpRow() + band * kLaneGroups + line; }
  __device__ static int Column(int j) { return j / 2 * kMmaColumns + Member() * 2 + j % 2; }
  __device__ Full<T>& Sum(int band, int j) const { return sums_[band / 2][j / 2][band % 2 * 2 + j % 2]; }

  template <typename A, typename B>
  __device__ void Multiply(const A& a, const B& b, int depth) {
    if constexpr (kTensorCores) {
      TFS_UNROLL for (int p = 0; p < kStepDepth<T>; p += 2 * kPacket<T>) {
        if (p >= depth) break;
        const Fragment left[2] = {a.FragmentAt(WarpRow(), p), a.FragmentAt(WarpRow() + kFragmentRows, p)};
        TFS_UNROLL for (int column = 0; column < kTileColumns; column += kFragmentRows) {
          if (column >= columns_) break;
          const Fragment right = b.FragmentAt(column, p);
          TFS_UNROLL for (int i = 0; i < 2 * 2; ++i) {  // each left fragment with each half of the right one
            MultiplyFragments<T>(left[i / 2], right, i % 2, sums_[i / 2][column / kMmaColumns + i % 2]);
          }
        }
      }
    } else {
      TFS_ROLLED for (int p = 0; p < depth; ++p) {
        TFS_UNROLL for (int j = 0; j < kThreadColumns; ++j) {
          constexpr int kColumnsPerCheck = kFragmentRows / kGroupMembers;  // as for the tensor cores
          if (j % kColumnsPerCheck == 0 && j * kGroupMembers >= columns_) break;
          TFS_UNROLL for (int band = 0; band < kBands; ++band) {
            Sum(band, j) += Full<T>(a(Row(band, Group()), p)) * Full<T>(b(Column(j), p));
          }
        }
      }
    }
  }

  int rows_, columns_;
  mutable Full<T> sums_[kWarpRows / kFragmentRows][kTileColumns / kMmaColumns][kMmaSums] = {};
};

// Three blocks fit a multiprocessor's register file, unless the sums are doubles.
template <typename T, bool kTensorCores, typename Work>
__global__ void __launch_bounds__(kGemmThreads, sizeof(T) < 8 ? 3 : 1)
    GemmKernel(const __grid_constant__ Work work) {
  work.template Run<GemmTile<T, kTensorCores && kHasTensorCores<T>>>(blockIdx.x);
}

// Runs work.Run<Product>(block) in each of `blocks` thread blocks. Product is a GemmTile. Half-precision
// features always take the tensor cores, also where they are multiplied as floats.
template <typename T, typename Feature = T, typename Work>
void LaunchGemmTiles(const Gpu& device, int64_t blocks, const Work& work) {
  Launch(device, blocks, kGemmThreads,
         device.allow_tf32 ? GemmKernel<T, sizeof(Feature) <= 4, Work>
                           : GemmKernel<T, sizeof(Feature) == 2, Work>,
         work);
}

}  // namespace TFS_TARGET
}  // namespace tf_spline
