// Separable filtering. A task streams through the rows of a tile, one axis after the other, and the terms
// share their partial results:
//
//   input --z--> a ring buffer of rows per z order --y--> a row per (z, y) order --x--> a row per term
//
// A few rows of responses at a time are recombined, or multiplied for the weight gradient, while in cache.
#include "cc/gaussian/lines_cpu.h"
#include "cc/gaussian/passes.h"
#include "cc/gaussian/tiles_cpu.h"
#include "cc/runtime/pack_cpu.h"

namespace tf_spline::gaussian {
namespace {

constexpr int64_t kGemmDepth = 128;  // terms are grouped into GEMMs of about this depth

// The weight gradient accumulates this many chunks in the features' precision, and such blocks in double.
constexpr int64_t kChunksPerBlock = 256;

template <typename T>
struct Job {
  const Bank<T>& bank;
  const Analysis<T>& pass;
  Tiling tiling;
  PackedMatrix<T> weights;
};

// One worker's buffers.
template <typename T>
class Analyser {
 public:
  Analyser(const Device& device, const Job<T>& job)
      : job_(job),
        bank_(job.bank),
        terms_(job.bank.terms),
        channels_(job.pass.channels),
        ring_rows_(Min<int64_t>(2 * bank_.Radius(kY) + 1, bank_.axes[kY].fine)),
        line_(RowStride<T>(Span(job.tiling.tile_width, bank_.Radius(kX)) * channels_ + kLanes<T>)),
        field_(RowStride<T>(job.tiling.chunk_rows * job.tiling.tile_width * channels_ + kLanes<T>)),
        zeros_(device.Allocate<T>(line_)),
        ring_(device.Allocate<T>(terms_.rank == 3 ? terms_.Orders(kZ, 0) : 0, ring_rows_, line_)),
        rows_(device.Allocate<T>(terms_.Orders(kY, 0), line_)),
        phases_(device.Allocate<T>(line_)),
        responses_(device.Allocate<T>(terms_.count, field_)),
        out_grad_(device.Allocate<T>(job.tiling.chunk_rows, job.tiling.tile_width,
                                     RowStride<T>(job.pass.weights.Columns()))),
        window_(Max(bank_.Radius(kZ), Max(bank_.Radius(kY), bank_.Radius(kX)))) {
    std::fill_n(zeros_.get(), line_, 0);
  }

  void Run(const Tile& tile, T* weight_grad) {
    const Axis &y_axis = bank_.axes[kY], &x_axis = bank_.axes[kX];
    tile_ = tile;
    for (const Scale<T>& scale : bank_.scales) {
      scale_ = &scale, next_ring_row_ = 0;
      const int64_t first = x_axis.Centre(tile.x.begin) - scale.lines[kX].radius;
      const int64_t span = Span(tile.x.Size(), scale.lines[kX].radius);
      inside_ = {std::clamp<int64_t>(first, 0, x_axis.fine),
                 std::clamp<int64_t>(first + span, 0, x_axis.fine)};
      margin_ = std::clamp<int64_t>(-first, 0, span);
      std::fill_n(rows_.get(), terms_.Orders(kY, 0) * line_, 0);  // the padding along x
      for (int64_t y = tile.y.begin; y < tile.y.end; y += job_.tiling.chunk_rows) {
        const int64_t rows = Min(job_.tiling.chunk_rows, tile.y.end - y);
        for (int64_t row = 0; row < rows; ++row) FilterRow(y + row, row * tile.x.Size() * channels_);
        const Range pixels = Chunk((tile.plane * y_axis.coarse + y) * x_axis.coarse + tile.x.begin, rows);
        if (!job_.pass.weights.data) Store(pixels);
        if (job_.pass.weights.data && job_.pass.out) Recombine(pixels);
        if (weight_grad) AddWeightGrad(pixels, weight_grad);
      }
    }
  }

 private:
  int64_t Span(int64_t outputs, int radius) const {
    return (outputs - 1) * bank_.axes[kX].stride + 2 * radius + 1;
  }
  Range Chunk(int64_t first_pixel, int64_t rows) const {
    return {first_pixel, first_pixel + rows * tile_.x.Size()};
  }
  T* RingRow(int z_order, int64_t y) const { return &ring_[(z_order * ring_rows_ + y % ring_rows_) * line_]; }
  const T* Response(int64_t term) const { return &responses_[(scale_->skipped + term) * field_]; }

  const T* InputRow(int64_t plane, int64_t y) const {
    return job_.pass.in +
           ((plane * bank_.axes[kY].fine + y) * bank_.axes[kX].fine + inside_.begin) * channels_;
  }

  void FillRing(int64_t y) {
    const Axis& axis = bank_.axes[kZ];
    const int64_t image = tile_.plane / axis.coarse, centre = axis.Centre(tile_.plane % axis.coarse);
    const auto plane = [&](int j) {
      return centre + j >= 0 && centre + j < axis.fine ? InputRow(image * axis.fine + centre + j, y)
                                                       : zeros_.get();
    };
    Outputs<T> out;
    for (int n = 0; n < terms_.Orders(kZ, 0); ++n) out[n] = RingRow(n, y);
    const Line<T>& line = scale_->lines[kZ];
    Split(window_.Around(line.radius, plane), line, terms_.Orders(kZ, 0), inside_.Size() * channels_, out);
  }

  // The window along x of a padded row. With a stride, the row is first split into its polyphase components,
  // so that the pixels under each tap are contiguous.
  const T* const* WindowAlongX(const T* row) {
    const int radius = scale_->lines[kX].radius;
    const int64_t stride = bank_.axes[kX].stride, span = Span(tile_.x.Size(), radius);
    if (stride == 1) return window_.Around(radius, [&](int j) { return row + (radius + j) * channels_; });
    const T** const window = window_.Centre();
    T* to = phases_.get();
    for (int64_t phase = 0; phase < Min<int64_t>(stride, 2 * radius + 1); ++phase) {
      const int64_t pixels = CeilDiv(span - phase, stride);
      CopyPixels(row + phase * channels_, stride * channels_, to, channels_, pixels, channels_);
      for (int64_t j = phase - radius, i = 0; j <= radius; j += stride, ++i) window[j] = to + i * channels_;
      to += pixels * channels_;
    }
    return window;
  }

  // Puts the responses along coarse row y at `offset` in their fields.
  void FilterRow(int64_t y, int64_t offset) {
    const Line<T>& y_line = scale_->lines[kY];
    const Line<T>& x_line = scale_->lines[kX];
    const int64_t centre = bank_.axes[kY].Centre(y), height = bank_.axes[kY].fine;
    if (terms_.rank == 3) {
      next_ring_row_ = Max(next_ring_row_, centre - y_line.radius);
      for (; next_ring_row_ < Min(centre + y_line.radius + 1, height); ++next_ring_row_)
        FillRing(next_ring_row_);
    }
    Outputs<T> out;
    for (int nz = 0; nz < terms_.Orders(kZ, 0); ++nz) {
      const auto row = [&](int j) -> const T* {
        if (centre + j < 0 || centre + j >= height) return zeros_.get();
        return terms_.rank == 3 ? RingRow(nz, centre + j) : InputRow(tile_.plane, centre + j);
      };
      for (int ny = 0; ny < terms_.Orders(kY, nz); ++ny) out[ny] = &rows_[ny * line_ + margin_ * channels_];
      Split(window_.Around(y_line.radius, row), y_line, terms_.Orders(kY, nz), inside_.Size() * channels_,
            out);
      for (int ny = 0; ny < terms_.Orders(kY, nz); ++ny) {
        const int orders = terms_.Orders(kX, nz + ny);
        for (int nx = 0; nx < orders; ++nx)
          out[nx] = &responses_[terms_.number[nz][ny][nx] * field_ + offset];
        Split(WindowAlongX(&rows_[ny * line_]), x_line, orders, tile_.x.Size() * channels_, out);
      }
    }
  }

  void Store(Range pixels) const {
    const int64_t step = bank_.AllTerms() * channels_;
    for (int64_t m = 0; m < bank_.TermsOf(*scale_); ++m) {
      T* const to = job_.pass.out + pixels.begin * step + (scale_->first_term + m) * channels_;
      CopyPixels(Response(m), channels_, to, step, pixels.Size(), channels_);
    }
  }

  void Recombine(Range pixels) const {
    const int64_t columns = job_.pass.weights.Columns(), terms = bank_.TermsOf(*scale_);
    const int64_t group = CeilDiv(terms, CeilDiv(terms, Max<int64_t>(1, kGemmDepth / channels_)));
    const Rows<T> out{job_.pass.out + pixels.begin * columns, columns};
    for (int64_t m = 0; m < terms; m += group) {
      const int64_t count = Min(group, terms - m), first = scale_->first_term + m;
      // With one channel, the terms themselves are the columns of one matrix.
      const GemmSize size = channels_ == 1 ? GemmSize{pixels.Size(), count, columns}
                                           : GemmSize{pixels.Size(), channels_, columns, count, field_};
      const Matrix<T> left{Response(m), channels_, channels_ == 1 ? field_ : 1};
      const auto multiply =
          first == 0 ? Multiply<Result::kSet, T, Rows<T>> : Multiply<Result::kAdd, T, Rows<T>>;
      multiply(size, left, job_.weights.panels.FromRow(first * channels_), out);
    }
  }

  void AddWeightGrad(Range pixels, T* weight_grad) const {
    const Weights<T> weights = job_.pass.weights;
    const int64_t columns = weights.Columns(), stride = RowStride<T>(columns), terms = bank_.TermsOf(*scale_);
    for (int64_t i = 0; i < pixels.Size(); ++i) {
      CopyPadded(job_.pass.out_grad + (pixels.begin + i) * columns, columns, &out_grad_[i * stride]);
    }
    const auto matrix = [&](int64_t m) {
      return Rows<T>{weight_grad + (scale_->first_term + m) * weights.in * weights.out, weights.out};
    };
    const Panels<T> out_grad{out_grad_.get(), stride};
    if (channels_ == 1) {
      const Rows<T> of_term{matrix(0).data, columns};
      return Multiply<Result::kAdd>({terms, pixels.Size(), columns}, Matrix<T>{Response(0), field_}, out_grad,
                                    of_term);
    }
    for (int64_t m = 0; m < terms; ++m) {
      const Panels<T> response{Response(m), channels_};
      const Panels<T> left = weights.transposed ? out_grad : response;
      const Panels<T> right = weights.transposed ? response : out_grad;
      Multiply<Result::kAdd>({weights.in, pixels.Size(), weights.out},
                             Matrix<T>{left.data, 1, left.row_stride}, right, matrix(m));
    }
  }

  const Job<T>& job_;
  const Bank<T>& bank_;
  const Terms& terms_;
  const int64_t channels_, ring_rows_, line_, field_;
  const Array<T> zeros_, ring_, rows_, phases_, responses_, out_grad_;
  Window<T> window_;

  Tile tile_{};
  const Scale<T>* scale_ = nullptr;
  Range inside_{};      // the input columns that the tile reads
  int64_t margin_ = 0;  // and the columns of padding before them
  int64_t next_ring_row_ = 0;
};

}  // namespace

template <typename Device, typename T>
void Analyse(const Device& device, const Bank<T>& bank, const Analysis<T>& pass) {
  const Weights<T> weights = pass.weights;
  const auto& [z, y, x] = bank.axes;
  const Tiling tiling(device.workers, bank.images * z.coarse, y.coarse, x.coarse,
                      ChunkPixels<T>(bank.terms.count, pass.channels),
                      bank.terms.rank == 3 ? bank.Radius(kY) : 0, bank.Radius(kX),
                      pass.weight_grad ? kChunksPerBlock : kMaxInt32);
  const Job<T> job{bank, pass, tiling,
                   weights.data && pass.out ? PackStacked(device, weights) : PackedMatrix<T>{}};
  std::vector<Analyser<T>> workers;
  for (int i = 0; i < Min<int64_t>(device.workers, tiling.Count()); ++i) workers.emplace_back(device, job);
  SumOverTasks(
      device, tiling.Count(), pass.weight_grad, weights.Size(),
      [&](int64_t i, int worker, T* weight_grad) { workers[worker].Run(tiling[i], weight_grad); },
      CeilDiv(kChunksPerBlock, tiling.ChunksPerTile()));
}

template void Analyse(const Device&, const Bank<float>&, const Analysis<float>&);
template void Analyse(const Device&, const Bank<double>&, const Analysis<double>&);

}  // namespace tf_spline::gaussian
