// A bank's stages, run on as much of a batch at a time as bounded scratch memory holds.
#pragma once

#include "cc/gaussian/stages_gpu.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

// Coarse positions along the images' first axis, counted through the batch. Slabs need no halo, because that
// axis is filtered first.
struct Slab {
  int64_t first, slices;
};

// Runs a bank's stages on one slab at a time. The terms are interleaved: [pixels, terms, channels].
template <typename T>
class SlabFilter {
 public:
  SlabFilter(const Gpu& device, const Bank<T>& bank, int64_t channels)
      : device_(device), bank_(bank), channels_(channels), first_axis_(3 - bank.terms.rank) {
    const int64_t slices = bank.images * bank.axes[first_axis_].coarse;
    slice_pixels = bank.CoarsePixels() / slices;
    int64_t values = slice_pixels * bank.AllTerms() * channels, between[2] = {};
    for (int axis = first_axis_; axis < kX; ++axis) {
      const Stage<T> stage = StageOf(bank.scales[0], axis, {0, 1});
      values += between[axis] = StageOf(bank.scales[0], axis + 1, {0, 1}).trunks * stage.branch_stride;
    }
    const int64_t wanted =
        Max(kScratchValues / values, Min(kBusyPixels / slice_pixels, 4 * kScratchValues / values));
    const int64_t most = CeilDiv(slices, CeilDiv(slices, Max<int64_t>(wanted, 1)));
    for (int64_t first = 0; first < slices; first += most)
      slabs.push_back({first, Min(most, slices - first)});
    for (int axis = first_axis_; axis < kX; ++axis) between_[axis] = device.Allocate<T>(most, between[axis]);
    std::vector<Full<T>> taps;
    for (const Scale<T>& scale : bank.scales) {
      for (const Line<T>& line : scale.lines) {
        first_tap_.push_back(taps.size());
        taps.insert(taps.end(), line.taps.begin(), line.taps.end());
      }
    }
    taps_ = Upload(device, taps);
  }

  void Analyse(Slab slab, const T* in, T* terms) const {
    for (size_t s = 0; s < bank_.scales.size(); ++s) {
      for (int axis = first_axis_; axis <= kX; ++axis) {
        Split(device_, WithTaps(s, axis, slab), axis == first_axis_ ? in : between_[axis - 1].get(),
              axis == kX ? terms + bank_.scales[s].first_term * channels_ : between_[axis].get());
      }
    }
  }

  void AddSynthesis(Slab slab, const T* terms, Full<T>* sums) const {
    for (size_t s = 0; s < bank_.scales.size(); ++s) {
      for (int axis = kX; axis >= first_axis_; --axis) {
        Merge(device_, WithTaps(s, axis, slab),
              axis == kX ? terms + bank_.scales[s].first_term * channels_ : between_[axis].get(),
              axis == first_axis_ ? nullptr : between_[axis - 1].get(), axis == first_axis_ ? sums : nullptr);
      }
    }
  }

  std::vector<Slab> slabs;  // the first is the largest
  int64_t slice_pixels;

 private:
  static constexpr int64_t kScratchValues = 1 << 25;
  // The product of fewer pixels leaves much of a GPU idle, so up to four times the memory goes into these.
  static constexpr int64_t kBusyPixels = 1 << 15;

  Stage<T> WithTaps(size_t scale, int axis, Slab slab) const {
    Stage<T> stage = StageOf(bank_.scales[scale], axis, slab);
    stage.taps = taps_.get() + first_tap_[3 * scale + axis];
    return stage;
  }

  Stage<T> StageOf(const Scale<T>& scale, int axis, Slab slab) const {
    const Terms& terms = bank_.terms;
    Stage<T> stage{bank_.axes[axis], scale.lines[axis].radius};
    for (int nz = 0, branches = 0; nz < (axis > kZ ? terms.Orders(kZ, 0) : 1); ++nz) {
      for (int ny = 0; ny < (axis > kY ? terms.Orders(kY, nz) : 1); ++ny, ++stage.trunks) {
        stage.orders[stage.trunks] = terms.Orders(axis, nz + ny);
        for (int n = 0; n < stage.orders[stage.trunks]; ++n) {
          stage.branch[stage.trunks][n] = axis == kX ? terms.number[nz][ny][n] - scale.skipped : branches++;
        }
      }
    }
    stage.inner = channels_, stage.lines = slab.slices,
    stage.first_line = axis == first_axis_ ? slab.first : 0;
    for (int later = axis + 1; later <= kX; ++later) stage.inner *= bank_.axes[later].fine;
    for (int done = first_axis_ + 1; done <= axis; ++done) stage.lines *= bank_.axes[done].coarse;
    stage.trunk_stride = stage.lines / stage.axis.coarse * stage.axis.fine * stage.inner;
    stage.branch_stride = axis == kX ? channels_ : stage.lines * stage.inner;
    stage.branch_line_stride = axis == kX ? bank_.AllTerms() * channels_ : stage.inner;
    return stage;
  }

  const Gpu& device_;
  const Bank<T>& bank_;
  const int64_t channels_;
  const int first_axis_;
  Array<T> between_[2];  // the branches of z and of y
  Array<Full<T>> taps_;
  std::vector<int64_t> first_tap_;  // by scale and axis
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
