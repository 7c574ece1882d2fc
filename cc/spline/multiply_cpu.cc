// Multiplies sorted slots with their weights. For each bundle of a tile, a chunk of slots is gathered into a
// small buffer, multiplied with the bundle's weight matrix and added to its rows; the same buffer, times the
// rows' own features, gives the weight gradient.
//
// A task owns a block of columns in a run of tiles. Each run sums its own weight gradient, and the runs are
// added in order, so the bits do not depend on which thread did what.
#include <numeric>

#include "cc/spline/dense_cpu.h"
#include "cc/spline/operands_cpu.h"

namespace tf_spline::spline {
namespace {

constexpr int64_t kBlockColumns = 128;

template <typename T>
class GatherFirst {
 public:
  GatherFirst(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass)
      : device_(device),
        slots_(slots),
        pass_(pass),
        units_(pass.in.signals * slots.tiles.size()),
        width_(BlockWidth()),
        blocks_(CeilDiv(pass.out.channels, width_)),
        weights_(device, pass.weights, width_, pass.out.data ? pass.in.signals * slots.bundle_count : 0),
        gathered_(device, kChunkSlots * RowStride<T>(pass.in.channels)),
        own_(device, pass.weight_grad ? kChunkSlots * RowStride<T>(width_) : 0) {}

  void Run() const {
    if (pass_.weight_grad) return RunWithWeightGrad();
    device_.ParallelFor(units_ * blocks_,
                        [&](int64_t task, int worker) { RunTile(task / blocks_, task % blocks_, worker); });
  }

 private:
  // A task's share of a run's weight gradient. Each matrix is cleared on first use, which brings it into
  // cache.
  struct WeightGrad {
    T* data;
    int64_t matrix_size, stride, rows, columns;
    std::vector<bool> cleared;

    Rows<T> Get(int64_t weight) {
      const Rows<T> matrix{data + weight * matrix_size, stride};
      if (!cleared[weight]) {
        for (int64_t i = 0; i < rows; ++i) std::fill_n(matrix(i), columns, 0);
      }
      cleared[weight] = true;
      return matrix;
    }
  };

  // Narrower blocks repeat the gather more often, so they are for when tiles alone leave workers idle.
  int64_t BlockWidth() const {
    const int64_t columns = pass_.out.channels;
    const int64_t blocks = Max(CeilDiv(columns, kBlockColumns), Min(device_.workers / units_, columns / 32));
    return RoundUp(CeilDiv(columns, blocks), kPanelWidth<T>);
  }

  const Tile& TileOf(int64_t unit) const { return slots_.tiles[unit % slots_.tiles.size()]; }

  // Cuts the (signal, tile) units into runs of equal work: enough to share evenly among the workers, but not
  // so many that summing their weight gradients outweighs computing them.
  std::vector<int64_t> CutIntoRuns() const {
    const int64_t even =
        blocks_ >= 4 * device_.workers ? 1 : device_.workers / std::gcd(device_.workers, blocks_);
    const int64_t affordable = pass_.in.signals * slots_.slot_count / (8 * pass_.weights.count);
    const int64_t runs = std::clamp<int64_t>(affordable, 1, Min(even, units_));
    const auto work = [](int64_t slots, int64_t taps) { return 8.0 * slots + taps; };
    const double share = pass_.in.signals * work(slots_.slot_count, slots_.tap_count) / runs;
    std::vector<int64_t> begin{0};
    double done = 0;
    for (int64_t unit = 0; unit < units_; ++unit) {
      const double next = work(TileOf(unit).slots, TileOf(unit).taps);
      if (done + next / 2 > share * begin.size() && int64_t(begin.size()) < runs) begin.push_back(unit);
      done += next;
    }
    begin.push_back(units_);
    return begin;
  }

  void RunWithWeightGrad() const {
    const Weights<T> weights = pass_.weights;
    const std::vector<int64_t> begin = CutIntoRuns();
    const int64_t runs = begin.size() - 1, size = weights.Size();
    const Array<T> later_runs = device_.Allocate<T>(runs - 1, size);
    device_.ParallelFor(runs * blocks_, [&](int64_t task, int worker) {
      const int64_t run = task / blocks_, block = task % blocks_, columns = weights_.Columns(block);
      T* const data = run == 0 ? pass_.weight_grad : &later_runs[(run - 1) * size];
      WeightGrad grad{data + block * width_ * (weights.transposed ? weights.out : 1),
                      weights.in * weights.out,
                      weights.out,
                      weights.transposed ? columns : weights.in,
                      weights.transposed ? weights.out : columns,
                      std::vector<bool>(weights.count)};
      for (int64_t unit = begin[run]; unit < begin[run + 1]; ++unit) RunTile(unit, block, worker, &grad);
      for (int64_t weight = 0; weight < weights.count; ++weight) grad.Get(weight);
    });
    AddParts(device_, later_runs.get(), runs - 1, size, pass_.weight_grad);
  }

  void RunTile(int64_t unit, int64_t block, int worker, WeightGrad* grad = nullptr) const {
    const Tile& tile = TileOf(unit);
    const int64_t signal = unit / slots_.tiles.size(), depth = pass_.in.channels,
                  columns = weights_.Columns(block);
    const int64_t stride = pass_.out.channels;
    const int64_t corner = (signal * pass_.out.rows + tile.first_row) * stride + block * width_;
    const Matrix<T> in{pass_.in.Row(signal, 0), depth};
    const Rows<T> out{pass_.out.data ? pass_.out.data + corner : nullptr, stride};
    const Rows<T> gathered{gathered_[worker], RowStride<T>(depth)}, own{own_[worker], RowStride<T>(columns)};
    if (out.data) {
      for (int64_t i = 0; i < tile.rows; ++i) std::fill_n(out(i), columns, 0);
    }
    for (const Bundle& bundle : tile.bundles) {
      const Panels<T> weight = out.data ? weights_.Get(bundle.weight, block, worker) : Panels<T>{};
      ForEachChunk(slots_, bundle, [&](Chunk chunk, const Tap<T>* tap, const Tap<T>* end) {
        const Tap<T>* const next = Gather(tap, end, in, depth, gathered);
        if (out.data) {
          Multiply<Result::kAdd>({chunk.slots, depth, columns}, Matrix<T>{gathered.data, gathered.stride},
                                 weight, SlotRows<T>{out, chunk.row_in_tile});
        }
        if (grad) {
          const SlotRows<const T> own_row{{pass_.own + corner, stride}, chunk.row_in_tile};
          for (int64_t i = 0; i < chunk.slots; ++i) CopyPadded(own_row(i), columns, own(i));
          const Rows<T> left = pass_.weights.transposed ? own : gathered;
          const Rows<T> right = pass_.weights.transposed ? gathered : own;
          Multiply<Result::kAdd>({grad->rows, chunk.slots, grad->columns},
                                 Matrix<T>{left.data, 1, left.stride}, Panels<T>{right.data, right.stride},
                                 grad->Get(bundle.weight));
        }
        return next;
      });
    }
  }

  const Device& device_;
  const Slots<Device, T>& slots_;
  const Pass<T>& pass_;
  const int64_t units_, width_, blocks_;
  const WeightBlocks<T> weights_;
  const Scratch<T> gathered_, own_;
};

}  // namespace

template <typename Device, typename T>
void Multiplier<Device, T>::Run(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  if (PrefersMultiplyFirst(slots, pass)) return MultiplyFirst(device, slots, pass);
  if (PrefersFullRows(slots, pass)) return MultiplyFullRows(device, slots, pass);
  GatherFirst<T>(device, slots, pass).Run();
}

// Each slot's own row goes back through its weight once; each tap then takes a dot product with its input.
template <typename Device, typename T>
void Multiplier<Device, T>::BasisGradient(const Device& device, const Slots<Device, T>& slots,
                                          Features<const T> in, Weights<T> weights, Features<const T> own,
                                          T* basis_grad) {
  const WeightBlocks<T> blocks(device, weights.Transposed(), in.channels, slots.bundle_count);
  const Scratch<T> copies(device, kChunkSlots * RowStride<T>(own.channels));
  const Scratch<T> products(device, kChunkSlots * RowStride<T>(in.channels));
  Zero(device, basis_grad, slots.tap_count);
  device.ParallelFor(slots.tiles.size(), [&](int64_t index, int worker) {
    const Tile& tile = slots.tiles[index];
    const Rows<T> copy{copies[worker], RowStride<T>(own.channels)};
    const Rows<T> product{products[worker], RowStride<T>(in.channels)};
    for (const Bundle& bundle : tile.bundles) {
      const Panels<T> weight = blocks.Get(bundle.weight, 0, worker);
      for (int64_t signal = 0; signal < in.signals; ++signal) {
        ForEachChunk(slots, bundle, [&](Chunk chunk, const Tap<T>* tap, const Tap<T>* end) {
          for (int64_t i = 0; i < chunk.slots; ++i) {
            CopyPadded(own.Row(signal, tile.first_row + chunk.row_in_tile[i]), own.channels, copy(i));
          }
          Multiply<Result::kSet>({chunk.slots, own.channels, in.channels}, Matrix<T>{copy.data, copy.stride},
                                 weight, product);
          for (int64_t slot = -1; tap != end && (slot += tap->StartsSlot()) < kChunkSlots; ++tap) {
            basis_grad[slots.ids[tap - slots.taps.get()]] +=
                Dot(product(slot), in.Row(signal, tap->Input()), in.channels);
          }
          return tap;
        });
      }
    }
  });
}

template struct Multiplier<Device, float>;
template struct Multiplier<Device, double>;

}  // namespace tf_spline::spline
