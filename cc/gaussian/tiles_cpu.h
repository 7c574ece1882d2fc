// Cuts a pass's output planes into tiles, one per task. Tiles are about one chunk wide, so that their
// intermediates stay in cache, and are cut along y only as far as the threads need it.
#pragma once

#include "cc/runtime/target.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

struct Range {
  int64_t begin, end;

  int64_t Size() const { return end - begin; }
};

struct Tile {
  int64_t plane;
  Range y, x;
};

// A *chunk* is the pixels that go through one GEMM. The bounds on their number are heuristics.
constexpr int64_t kChunkBytes = 160 << 10;  // for all their terms: a third of a 512 KiB L2 cache
constexpr int64_t kMinChunkPixels = 48;     // enough to amortise reading the weights
constexpr int64_t kMaxChunkPixels = 384;

template <typename T>
int64_t ChunkPixels(int64_t terms, int64_t channels) {
  return std::clamp<int64_t>(kChunkBytes / (terms * channels * sizeof(T)), kMinChunkPixels, kMaxChunkPixels);
}

class Tiling {
 public:
  Tiling(int workers, int64_t planes, int64_t height, int64_t width, int64_t chunk, int64_t y_halo,
         int64_t x_halo, int64_t max_chunks_per_tile = kMaxInt32)
      : planes_(planes), height_(height), width_(width) {
    const int64_t min_width = Max(chunk, kMinWidthInHalos * x_halo);
    tile_width = CeilDiv(width, Max<int64_t>(1, width / min_width));
    x_tiles_ = CeilDiv(width, tile_width);
    chunk_rows = x_tiles_ == 1 ? std::clamp<int64_t>(chunk / width, 1, height) : 1;
    const int64_t wanted_y_tiles = CeilDiv((y_halo ? 1 : kTilesPerWorker) * workers, planes * x_tiles_);
    const int64_t rows = Min(CeilDiv(height, wanted_y_tiles), max_chunks_per_tile * chunk_rows);
    tile_height_ = Max(rows, Max(chunk_rows, kMinHeightInHalos * y_halo));
    y_tiles_ = CeilDiv(height, tile_height_);
  }

  int64_t ChunksPerTile() const { return CeilDiv(Min(tile_height_, height_), chunk_rows); }
  int64_t Count() const { return planes_ * y_tiles_ * x_tiles_; }

  Tile operator[](int64_t index) const {
    const int64_t y = index / x_tiles_ % y_tiles_ * tile_height_, x = index % x_tiles_ * tile_width;
    const int64_t plane = index / (x_tiles_ * y_tiles_);
    return {plane, {y, Min(y + tile_height_, height_)}, {x, Min(x + tile_width, width_)}};
  }

  int64_t tile_width;
  int64_t chunk_rows;  // above 1 only if tiles span the width, so that a chunk is contiguous

 private:
  // Each cut recomputes a halo, so tiles are at least this many halos long.
  static constexpr int64_t kMinWidthInHalos = 8, kMinHeightInHalos = 4;
  static constexpr int64_t kTilesPerWorker = 4;  // balances the load, where there is no halo

  int64_t planes_, height_, width_, tile_height_, x_tiles_, y_tiles_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
