// A bank's stages, run on as much of a batch at a time as bounded scratch memory holds.
//
//   image --z--> scratch --y--> scratch --x--> terms      (an analysis; a synthesis runs the other way)
//
// A *slice* is one coarse position along the images' first axis, and a *slab* is a range of slices, which may
// span several images. Slabs need no halo, because that axis is filtered first.
#pragma once

#include "cc/gaussian/merge_gpu.h"
#include "cc/gaussian/split_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

struct Slab {
  int64_t first_slice, slices;
  int64_t first_pixel, pixels;  // coarse ones
};

// How a slab's terms lie in memory: [pixels, terms, channels], or [terms, channels, pixels].
enum class TermOrder { kInterleaved, kPlanar };

template <typename T>
class SlabFilter {
 public:
  // The first stage of each scale multiplies by `gain`, and the last by `undo_gain`.
  SlabFilter(const Gpu& device, const Bank<T>& bank, int64_t channels, DeviceScalar<T> gain,
             DeviceScalar<T> undo_gain, TermOrder term_order = TermOrder::kInterleaved)
      : device_(device),
        bank_(bank),
        channels_(channels),
        first_axis_(3 - bank.terms.rank),
        gain_(gain),
        undo_gain_(undo_gain),
        term_order_(term_order) {
    CutIntoSlabs();
    for (int axis = first_axis_; axis < kX; ++axis) {
      scratch_[axis] = device.Allocate<T>(slabs_[0].slices, ChildValuesPerSlice(axis));
    }
    UploadTaps();
  }

  // The first is the largest.
  const std::vector<Slab>& Slabs() const { return slabs_; }

  void Analyse(const Slab& slab, const T* in, T* terms) const {
    for (size_t s = 0; s < bank_.scales.size(); ++s) {
      for (int axis = first_axis_; axis <= kX; ++axis) {
        const bool is_first = axis == first_axis_, is_last = axis == kX;
        const Stage<T> stage = StageOf(s, axis, slab, is_first, is_last);
        Split(device_, stage, is_first ? in : scratch_[axis - 1].get(),
              is_last ? terms + bank_.scales[s].first_term * stage.children.field : scratch_[axis].get());
      }
    }
  }

  // The terms must be interleaved.
  void AddSynthesis(const Slab& slab, const T* terms, Full<T>* sums) const {
    for (size_t s = 0; s < bank_.scales.size(); ++s) {
      for (int axis = kX; axis >= first_axis_; --axis) {
        const bool is_first = axis == kX, is_last = axis == first_axis_;
        const Stage<T> stage = StageOf(s, axis, slab, is_first, is_last);
        Merge(device_, stage,
              is_first ? terms + bank_.scales[s].first_term * stage.children.field : scratch_[axis].get(),
              is_last ? nullptr : scratch_[axis - 1].get(), is_last ? sums : nullptr);
      }
    }
  }

 private:
  static constexpr int64_t kScratchValues = 1 << 25;  // for the children of all axes together
  // A GEMM over fewer than kMinSlabPixels leaves much of a GPU idle, so the scratch memory may grow to reach
  // it.
  static constexpr int64_t kMinSlabPixels = 1 << 15, kMaxScratchValues = 4 * kScratchValues;

  // The slabs have nearly equal sizes.
  void CutIntoSlabs() {
    const int64_t slices = bank_.images * bank_.axes[first_axis_].coarse, pixels = LinesPerSlice(kX);
    int64_t values = pixels * bank_.AllTerms() * channels_;
    for (int axis = first_axis_; axis < kX; ++axis) values += ChildValuesPerSlice(axis);
    const int64_t wanted =
        Max(kScratchValues / values, Min(kMinSlabPixels / pixels, kMaxScratchValues / values));
    const int64_t per_slab = CeilDiv(slices, CeilDiv(slices, Max<int64_t>(wanted, 1)));
    for (int64_t first = 0; first < slices; first += per_slab) {
      const int64_t count = Min(per_slab, slices - first);
      slabs_.push_back({first, count, first * pixels, count * pixels});
    }
  }

  void UploadTaps() {
    std::vector<Full<T>> taps;
    for (const Scale<T>& scale : bank_.scales) {
      for (const Line<T>& line : scale.lines) {
        centre_tap_.push_back(taps.size() + line.radius * kTapStride);
        for (int j = -line.radius; j <= line.radius; ++j) {
          for (int order = 0; order < kTapStride; ++order) taps.push_back(line.Tap(order, j));
        }
      }
    }
    taps_ = Upload(device_, taps);
  }

  // The number of values in a line. The later axes are not yet subsampled.
  int64_t Inner(int axis) const {
    int64_t values = channels_;
    for (int later = axis + 1; later <= kX; ++later) values *= bank_.axes[later].fine;
    return values;
  }

  // For a child of this axis, in which it and the earlier axes are subsampled.
  int64_t LinesPerSlice(int axis) const {
    int64_t lines = 1;
    for (int done = first_axis_ + 1; done <= axis; ++done) lines *= bank_.axes[done].coarse;
    return lines;
  }

  // For z or y, whose children are the next axis's parents.
  int64_t ChildValuesPerSlice(int axis) const {
    return TreeOf(bank_.scales[0], axis + 1).parents * LinesPerSlice(axis) * Inner(axis);
  }

  // A stage with only its parents and children filled in. A parent stands for the orders along the earlier
  // axes.
  Stage<T> TreeOf(const Scale<T>& scale, int axis) const {
    const Terms& terms = bank_.terms;
    Stage<T> stage{};
    int children = 0;
    for (int nz = 0; nz < (axis > kZ ? terms.Orders(kZ, 0) : 1); ++nz) {
      for (int ny = 0; ny < (axis > kY ? terms.Orders(kY, nz) : 1); ++ny) {
        const int parent = stage.parents;
        stage.orders[parent] = terms.Orders(axis, nz + ny);
        for (int n = 0; n < stage.orders[parent]; ++n) {
          // The last axis's children are the terms. The others are numbered in the order of this loop.
          stage.child[parent][n] = axis == kX ? terms.number[nz][ny][n] - scale.skipped : children + n;
        }
        children += stage.orders[parent];
        stage.parents += 1;
      }
    }
    return stage;
  }

  Layout ChildLayout(int axis, int64_t lines) const {
    if (axis != kX) return {lines * Inner(axis), Inner(axis), 1};
    if (term_order_ == TermOrder::kPlanar) return {channels_ * lines, 1, lines};
    return {channels_, bank_.AllTerms() * channels_, 1};
  }

  Stage<T> StageOf(size_t scale, int axis, const Slab& slab, bool is_first, bool is_last) const {
    Stage<T> stage = TreeOf(bank_.scales[scale], axis);
    stage.axis = bank_.axes[axis];
    stage.radius = bank_.scales[scale].lines[axis].radius;
    stage.taps = taps_.get() + centre_tap_[3 * scale + axis];
    if (is_first) stage.gain = gain_;
    if (is_last) stage.undo_gain = undo_gain_;
    stage.inner = Inner(axis);
    stage.first_line = axis == first_axis_ ? slab.first_slice : 0;
    stage.lines = slab.slices * LinesPerSlice(axis);
    stage.parent_size = stage.lines / stage.axis.coarse * stage.axis.fine * stage.inner;
    stage.children = ChildLayout(axis, stage.lines);
    return stage;
  }

  const Gpu& device_;
  const Bank<T>& bank_;
  const int64_t channels_;
  const int first_axis_;
  const DeviceScalar<T> gain_, undo_gain_;
  const TermOrder term_order_;
  std::vector<Slab> slabs_;
  Array<T> scratch_[2];  // the children of z and of y
  Array<Full<T>> taps_;
  std::vector<int64_t> centre_tap_;  // by scale and axis
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
