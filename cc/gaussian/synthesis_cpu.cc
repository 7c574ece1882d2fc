// The adjoint of the analysis, one scale at a time. Each task streams through a tile of one coarse plane:
//
//   a row per term --x--> a ring buffer of rows per (z, y) order --y--> a plane per z order
//
// For volumes, a second pass merges those planes along z. Images are done after the first.
#include "cc/gaussian/lines_cpu.h"
#include "cc/gaussian/passes.h"
#include "cc/gaussian/tiles_cpu.h"
#include "cc/runtime/pack_cpu.h"

namespace tf_spline::gaussian {
namespace {

// The coarse positions whose filters of this radius overlap a range of fine ones.
Range CoarseSupport(const Axis& axis, Range fine, int radius) {
  return {axis.FirstFrom(fine.begin - radius), axis.FirstFrom(fine.end + radius)};
}

// A line's taps for both signs of j.
template <typename T>
class TwoSidedTaps {
 public:
  TwoSidedTaps(const Line<T>& line) : radius_(line.radius) {
    for (int order = 0; order <= kMaxOrder; ++order) {
      for (int j = -radius_; j <= radius_; ++j) taps_.push_back(line.Tap(order, j));
    }
  }

  // Tap j, and those at each `step` before it.
  StridedPointer<T> DownFrom(int order, int64_t j, int64_t step) const {
    return {&taps_[order * (2 * radius_ + 1) + radius_ + j], -step};
  }

 private:
  int radius_;
  std::vector<T> taps_;
};

template <typename T>
struct Job {
  const Scale<T>& scale;
  std::array<TwoSidedTaps<T>, 3> taps;
  PackedMatrix<T> weights;  // [depth, the scale's terms * channels]
  int64_t first_plane;
  T* out;  // [z orders, planes, y, x, channels]
  int64_t order_stride;
  bool adds;
};

// One worker's buffers.
template <typename T>
class Synthesiser {
 public:
  Synthesiser(const Device& device, const Bank<T>& bank, const Synthesis<T>& pass, const Tiling& tiling)
      : bank_(bank),
        pass_(pass),
        terms_(bank.terms),
        channels_(pass.channels),
        chunk_rows_(tiling.chunk_rows),
        ring_rows_(Min<int64_t>(2 * bank.Radius(kY) + 1, bank.axes[kY].coarse)),
        y_orders_(terms_.Orders(kY, 0)),
        padded_(RowStride<T>((tiling.tile_width + 2 * bank.Radius(kX)) * channels_)),
        line_(RowStride<T>(tiling.tile_width * channels_)),
        product_stride_(RowStride<T>(terms_.count * channels_)),
        products_(device.Allocate<T>(pass.weights.data ? chunk_rows_ : 0,
                                     Min(tiling.tile_width + 2 * bank.Radius(kX), bank.axes[kX].coarse),
                                     product_stride_)),
        fields_(device.Allocate<T>(terms_.Orders(kX, 0), padded_)),
        ring_(device.Allocate<T>(terms_.Orders(kZ, 0), y_orders_, ring_rows_, line_)) {}

  void Run(const Job<T>& job, const Tile& tile) {
    const Axis &y_axis = bank_.axes[kY], &x_axis = bank_.axes[kX];
    const Line<T>& line = job.scale.lines[kY];
    job_ = &job, tile_ = tile;
    rows_ = CoarseSupport(y_axis, tile.y, line.radius);
    columns_ = CoarseSupport(x_axis, tile.x, job.scale.lines[kX].radius);
    multiplied_ = {0, 0};
    // Zeroes the padding, and the gaps between strided positions.
    std::fill_n(fields_.get(), terms_.Orders(kX, 0) * padded_, 0);
    for (int64_t y = tile.y.begin, next = rows_.begin; y < tile.y.end; ++y) {
      const Range rows = CoarseSupport(y_axis, {y, y + 1}, line.radius);
      for (; next < rows.end; ++next) FillRing(next);
      for (int nz = 0; nz < terms_.Orders(kZ, 0); ++nz) {
        T* const out = job.out + nz * job.order_stride +
                       ((tile.plane * y_axis.fine + y) * x_axis.fine + tile.x.begin) * channels_;
        if (job.adds) merger_.Add(out);
        for (int64_t row = rows.begin, count; row < rows.end; row += count) {
          count = Min(rows.end - row, ring_rows_ - row % ring_rows_);  // up to where the ring buffer wraps
          for (int ny = 0; ny < terms_.Orders(kY, nz); ++ny) {
            merger_.Add(count, {RingRow(nz, ny, row), line_},
                        job.taps[kY].DownFrom(ny, y - y_axis.Centre(row), y_axis.stride));
          }
        }
        merger_.WriteTo(out, tile.x.Size() * channels_);
      }
    }
  }

 private:
  T* RingRow(int nz, int ny, int64_t row) const {
    return &ring_[((nz * y_orders_ + ny) * ring_rows_ + row % ring_rows_) * line_];
  }

  // The scale's terms along the tile's part of a coarse row, as [pixels, terms * channels].
  Matrix<T> Interleaved(int64_t row) {
    const int64_t width = bank_.axes[kX].coarse, terms = bank_.TermsOf(job_->scale);
    const int64_t pixel =
        ((job_->first_plane + tile_.plane) * bank_.axes[kY].coarse + row) * width + columns_.begin;
    if (!pass_.weights.data) {
      const int64_t step = bank_.AllTerms() * channels_;
      return {pass_.in + pixel * step + job_->scale.first_term * channels_, step};
    }
    if (row >= multiplied_.end) {
      multiplied_ = {row, Min(rows_.end, row + (columns_.Size() == width ? chunk_rows_ : 1))};
      const int64_t depth = pass_.weights.Depth();
      Multiply<Result::kSet>({multiplied_.Size() * columns_.Size(), depth, terms * channels_},
                             Matrix<T>{pass_.in + pixel * depth, depth}, job_->weights.panels,
                             Rows<T>{products_.get(), product_stride_});
    }
    return {&products_[(row - multiplied_.begin) * columns_.Size() * product_stride_], product_stride_};
  }

  void FillRing(int64_t row) {
    const Axis& axis = bank_.axes[kX];
    const Line<T>& line = job_->scale.lines[kX];
    const Matrix<T> terms = Interleaved(row);
    const int64_t first_centre = axis.Centre(columns_.begin) - tile_.x.begin;
    for (int nz = 0; nz < terms_.Orders(kZ, 0); ++nz) {
      for (int ny = 0; ny < terms_.Orders(kY, nz); ++ny) {
        for (int nx = 0; nx < terms_.Orders(kX, nz + ny) && columns_.Size() > 0; ++nx) {
          const int term = terms_.number[nz][ny][nx] - job_->scale.skipped;
          if (term < 0) continue;
          T* const field = &fields_[nx * padded_ + line.radius * channels_];  // at the tile's first column
          CopyPixels(terms.data + term * channels_, terms.row_stride, field + first_centre * channels_,
                     axis.stride * channels_, columns_.Size(), channels_);
          merger_.Add(2 * line.radius + 1, {field - line.radius * channels_, channels_},
                      job_->taps[kX].DownFrom(nx, line.radius, 1));
        }
        merger_.WriteTo(RingRow(nz, ny, row), tile_.x.Size() * channels_);
      }
    }
  }

  const Bank<T>& bank_;
  const Synthesis<T>& pass_;
  const Terms& terms_;
  const int64_t channels_, chunk_rows_, ring_rows_, y_orders_, padded_, line_, product_stride_;
  const Array<T> products_, fields_, ring_;
  Merger<T> merger_;

  const Job<T>* job_ = nullptr;
  Tile tile_{};
  Range rows_{}, columns_{};  // the coarse positions that contribute to the tile
  Range multiplied_{};        // the rows in products_
};

// Merges the planes that `job` made for some whole images into `out`.
template <typename T>
void MergePlanes(const Device& device, const Bank<T>& bank, const Job<T>& job, int64_t images, int64_t plane,
                 T* out) {
  constexpr int64_t kPiece = 2048;  // of each plane, so that the pieces that a filter spans stay in cache
  const Axis& axis = bank.axes[kZ];
  const Line<T>& line = job.scale.lines[kZ];
  const int64_t pieces = CeilDiv(plane, kPiece);
  device.ParallelFor(images * pieces, [&](int64_t task, int) {
    const int64_t image = task / pieces, begin = task % pieces * kPiece;
    Merger<T> merger;
    for (int64_t z = 0; z < axis.fine; ++z) {
      T* const to = out + (image * axis.fine + z) * plane + begin;
      if (job.scale.first_term > 0) merger.Add(to);
      const Range planes = CoarseSupport(axis, {z, z + 1}, line.radius);
      for (int n = 0; n < bank.terms.Orders(kZ, 0) && planes.Size() > 0; ++n) {
        const T* const first = job.out + n * job.order_stride + (image * axis.coarse + planes.begin) * plane;
        merger.Add(planes.Size(), {first + begin, plane},
                   job.taps[kZ].DownFrom(n, z - axis.Centre(planes.begin), axis.stride));
      }
      merger.WriteTo(to, Min(kPiece, plane - begin));
    }
  });
}

}  // namespace

template <typename Device, typename T>
void Synthesise(const Device& device, const Bank<T>& bank, const Synthesis<T>& pass) {
  constexpr int64_t kPlaneValues = 1 << 20;  // volumes go in groups whose planes are about this large
  const Weights<T> weights = pass.weights;
  const Axis &z = bank.axes[kZ], &y = bank.axes[kY], &x = bank.axes[kX];
  const bool volumes = bank.terms.rank == 3;
  const int64_t plane = y.fine * x.fine * pass.channels;
  const int64_t group = volumes ? Min(bank.images, CeilDiv(kPlaneValues, z.coarse * plane)) : bank.images;
  const Tiling tiling(device.workers, group * z.coarse, y.fine, x.fine,
                      ChunkPixels<T>(bank.terms.count, pass.channels), bank.Radius(kY), bank.Radius(kX));
  const int64_t tiles_per_image = tiling.Count() / group;
  const int64_t order_stride = RowStride<T>(group * z.coarse * plane);
  const Array<T> planes = device.template Allocate<T>(volumes ? bank.terms.Orders(kZ, 0) : 0, order_stride);
  std::vector<Synthesiser<T>> workers;
  for (int i = 0; i < Min<int64_t>(device.workers, tiling.Count()); ++i)
    workers.emplace_back(device, bank, pass, tiling);

  for (const Scale<T>& scale : bank.scales) {
    Job<T> job{scale,
               {scale.lines[kZ], scale.lines[kY], scale.lines[kX]},
               {},
               0,
               volumes ? planes.get() : pass.out,
               order_stride,
               !volumes && scale.first_term > 0};
    const int64_t terms = bank.TermsOf(scale), columns = terms * pass.channels;
    const auto fill_row = [&](int64_t p, T* row) {
      for (int64_t m = 0; m < terms; ++m) {
        for (int64_t c = 0; c < pass.channels; ++c) *row++ = weights.At(scale.first_term + m, p, c);
      }
    };
    if (weights.data) job.weights = PackRows<T>(device, weights.Depth(), columns, fill_row);
    for (int64_t image = 0; image < bank.images; image += group) {
      const int64_t images = Min(group, bank.images - image);
      job.first_plane = image * z.coarse;
      device.ParallelFor(images * tiles_per_image,
                         [&](int64_t i, int worker) { workers[worker].Run(job, tiling[i]); });
      if (volumes) MergePlanes(device, bank, job, images, plane, pass.out + image * z.fine * plane);
    }
  }
}

template void Synthesise(const Device&, const Bank<float>&, const Synthesis<float>&);
template void Synthesise(const Device&, const Bank<double>&, const Synthesis<double>&);

}  // namespace tf_spline::gaussian
