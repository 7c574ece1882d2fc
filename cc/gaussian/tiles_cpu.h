// How a pass's output planes are cut into tasks.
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

// The pixels that go through one product: so few that all their terms stay in cache, yet enough to repay
// reading the weights.
template <typename T>
int64_t ChunkPixels(int64_t terms, int64_t channels) {
  return std::clamp<int64_t>((160 << 10) / (terms * channels * sizeof(T)), 48, 384);
}

class Tiling {
 public:
  // A cut along an axis repeats the work on a halo, so tiles stay several halos long.
  Tiling(int workers, int64_t planes, int64_t height, int64_t width, int64_t chunk, int64_t y_halo,
         int64_t x_halo)
      : planes_(planes), height_(height), width_(width) {
    tile_width = CeilDiv(width, Max<int64_t>(1, width / Max(chunk, 8 * x_halo)));
    across_ = CeilDiv(width, tile_width);
    chunk_rows = across_ == 1 ? std::clamp<int64_t>(chunk / width, 1, height) : 1;
    const int64_t wanted = CeilDiv((y_halo ? 1 : 4) * workers, planes * across_);
    tile_height_ = Max(CeilDiv(height, wanted), Max(chunk_rows, 4 * y_halo));
    down_ = CeilDiv(height, tile_height_);
  }

  int64_t Count() const { return planes_ * down_ * across_; }

  Tile operator[](int64_t index) const {
    const int64_t y = index / across_ % down_ * tile_height_, x = index % across_ * tile_width;
    return {index / (across_ * down_), {y, Min(y + tile_height_, height_)}, {x, Min(x + tile_width, width_)}};
  }

  int64_t tile_width;
  int64_t chunk_rows;  // above 1 only if tiles span the width, so that a chunk's pixels follow each other

 private:
  int64_t planes_, height_, width_, tile_height_, across_, down_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
