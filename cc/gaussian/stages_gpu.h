// Filtering along one axis on the GPU, and its adjoint.
//
// The partial results form a tree. A stage turns each *trunk* field into one *branch* field per order, with
// one thread for all the orders of a value. A field is a sequence of lines, each of the `inner` values that
// share a position along the axis and along the axes before it.
#pragma once

#include "cc/gaussian/bank.h"
#include "cc/runtime/target.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

constexpr int kMaxTrunks = kTapStride * (kTapStride + 1) / 2;

template <typename T>
struct Stage {
  Axis axis;
  int radius;
  const T* taps;
  int trunks;
  int8_t orders[kMaxTrunks];
  int8_t branch[kMaxTrunks][kTapStride];  // -1 for a term that is left out

  int64_t inner;
  int64_t first_line, lines;  // the coarse lines at hand; the branches hold just these
  int64_t trunk_stride, branch_stride, branch_line_stride;
};

template <typename T>
void Split(const Gpu& device, Stage<T> stage, const T* trunks, T* branches) {
  ForEach(
      device, stage.trunks * stage.lines, stage.inner, TFS_LAMBDA(int64_t index, int64_t i) {
        const Axis& axis = stage.axis;
        const int64_t trunk = index / stage.lines, line = index % stage.lines,
                      coarse = stage.first_line + line;
        const int64_t centre = axis.Centre(coarse % axis.coarse);
        const T* const in =
            trunks + trunk * stage.trunk_stride + coarse / axis.coarse * axis.fine * stage.inner + i;
        const int orders = stage.orders[trunk];
        T sum[kTapStride] = {};
        for (int j = 0; j <= stage.radius; ++j) {
          const int64_t after = centre + j, before = centre - j;
          const T a = after >= 0 && after < axis.fine ? in[after * stage.inner] : 0;
          const T b = j > 0 && before >= 0 && before < axis.fine ? in[before * stage.inner] : 0;
#pragma unroll
          for (int n = 0; n < kTapStride; ++n) {
            if (n < orders) sum[n] += stage.taps[j * kTapStride + n] * (n % 2 ? a - b : a + b);
          }
        }
#pragma unroll
        for (int n = 0; n < kTapStride; ++n) {
          if (n >= orders || stage.branch[trunk][n] < 0) continue;
          branches[stage.branch[trunk][n] * stage.branch_stride + line * stage.branch_line_stride + i] =
              sum[n];
        }
      });
}

// With `adds`, touches only the fine lines that the coarse ones at hand can reach.
template <typename T>
void Merge(const Gpu& device, Stage<T> stage, const T* branches, T* trunks, bool adds) {
  const Axis axis = stage.axis;
  const int64_t last_line = stage.first_line + stage.lines - 1;
  const int64_t low = adds ? axis.Centre(stage.first_line % axis.coarse) - stage.radius : 0;
  const int64_t high = adds ? axis.Centre(last_line % axis.coarse) + stage.radius + 1 : axis.fine;
  const int64_t begin = stage.first_line / axis.coarse * axis.fine + std::clamp<int64_t>(low, 0, axis.fine);
  const int64_t count = last_line / axis.coarse * axis.fine + std::clamp<int64_t>(high, 0, axis.fine) - begin;
  ForEach(
      device, stage.trunks * count, stage.inner, TFS_LAMBDA(int64_t index, int64_t i) {
        const int64_t trunk = index / count, fine = begin + index % count, p = fine % axis.fine;
        const int64_t base =
            fine / axis.fine * axis.coarse - stage.first_line;  // the line of coarse position 0
        const int64_t first = Max(axis.FirstFrom(p - stage.radius), -base);
        const int64_t end = Min(axis.FirstFrom(p + stage.radius + 1), stage.lines - base);
        T sum = 0;
        for (int n = 0; n < stage.orders[trunk]; ++n) {
          if (stage.branch[trunk][n] < 0) continue;
          const T* const in = branches + stage.branch[trunk][n] * stage.branch_stride + i;
          for (int64_t o = first; o < end; ++o) {
            const int j = int(p - axis.Centre(o));
            const T tap = stage.taps[(j < 0 ? -j : j) * kTapStride + n];
            sum += (j < 0 && n % 2 ? -tap : tap) * in[(base + o) * stage.branch_line_stride];
          }
        }
        T& out = trunks[trunk * stage.trunk_stride + fine * stage.inner + i];
        out = adds ? out + sum : sum;
      });
}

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
    const int64_t most = Min(slices, Max<int64_t>(kScratchValues / values, 1));
    for (int64_t first = 0; first < slices; first += most)
      slabs.push_back({first, Min(most, slices - first)});
    for (int axis = first_axis_; axis < kX; ++axis) between_[axis] = device.Allocate<T>(most, between[axis]);
    for (const Scale<T>& scale : bank.scales) {
      for (int axis = 0; axis < 3; ++axis)
        taps_.push_back(axis < first_axis_ ? nullptr : Upload(device, scale.lines[axis].taps));
    }
  }

  void Analyse(Slab slab, const T* in, T* terms) const {
    for (size_t s = 0; s < bank_.scales.size(); ++s) {
      for (int axis = first_axis_; axis <= kX; ++axis) {
        Split(device_, WithTaps(s, axis, slab), axis == first_axis_ ? in : between_[axis - 1].get(),
              axis == kX ? terms + bank_.scales[s].first_term * channels_ : between_[axis].get());
      }
    }
  }

  void AddSynthesis(Slab slab, const T* terms, T* out) const {
    for (size_t s = 0; s < bank_.scales.size(); ++s) {
      for (int axis = kX; axis >= first_axis_; --axis) {
        Merge(device_, WithTaps(s, axis, slab),
              axis == kX ? terms + bank_.scales[s].first_term * channels_ : between_[axis].get(),
              axis == first_axis_ ? out : between_[axis - 1].get(), axis == first_axis_);
      }
    }
  }

  std::vector<Slab> slabs;  // the first is the largest
  int64_t slice_pixels;

 private:
  static constexpr int64_t kScratchValues = 1 << 25;

  Stage<T> WithTaps(size_t scale, int axis, Slab slab) const {
    Stage<T> stage = StageOf(bank_.scales[scale], axis, slab);
    stage.taps = taps_[3 * scale + axis].get();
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
  std::vector<Array<T>> taps_;
};

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
