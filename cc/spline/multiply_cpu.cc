// Multiplies sorted slots with their weights. For each bundle of a tile, a chunk of slots is gathered into a
// small buffer, multiplied with the bundle's weight matrix and added to its rows; the same buffer, times the
// rows' own features, gives the weight gradient.
//
// A task owns a block of columns in a run of tiles. Each run sums its own weight gradient, and the runs are
// added in order, so the bits do not depend on which thread did what.
#include <numeric>

#include "cc/runtime/product_cpu.h"
#include "cc/spline/slots_cpu.h"

namespace tf_spline::spline {
namespace {

constexpr int64_t kChunkSlots = 72;
constexpr int64_t kBlockColumns = 128;
constexpr int kGatherVectors = 8;

// Sums up to kChunkSlots slots into the rows of `to`, and returns the first tap left over. Slots have few
// taps, so one flat loop that stores after every tap beats a mispredicted loop per slot.
template <int kVectors, bool kCutShort, typename T>
__attribute__((noinline)) const Tap<T>* GatherVectors(const Tap<T>* tap, const Tap<T>* end, Matrix<T> in,
                                                      int tail, Rows<T> to) {
  using Bits = decltype(Vector<T>{} < Vector<T>{});
  alignas(64) static constexpr Bits kKeep[2] = {~Bits{}, Bits{}};
  Vector<T> sum[kVectors] = {};
  for (int64_t slot = -1; tap != end && (slot += tap->StartsSlot()) < kChunkSlots; ++tap) {
    const T* const from = in.data + tap->Input() * in.row_stride;
    const T* const later = in.data + tap[kLookAheadTaps].Input() * in.row_stride;
    TFS_UNROLL for (int byte = 0; byte < kVectors * kVectorBytes; byte += 64) {
      __builtin_prefetch(later + byte / sizeof(T));
    }
    const Bits keep = kKeep[tap->StartsSlot()];
    const T basis = tap->basis;
    TFS_UNROLL for (int v = 0; v < kVectors; ++v) {
      const T* const at = from + v * kLanes<T>;
      sum[v] = Vector<T>(Bits(sum[v]) & keep) +
               basis * (kCutShort && v == kVectors - 1 ? LoadFirst(at, tail) : Load(at));
      Store(to(slot) + v * kLanes<T>, sum[v]);
    }
  }
  return tap;
}

template <typename T>
const Tap<T>* Gather(const Tap<T>* tap, const Tap<T>* end, Matrix<T> in, int64_t channels, Rows<T> to) {
  const Tap<T>* next = end;
  for (int64_t c = 0; c < channels; c += kGatherVectors * kLanes<T>) {
    const int64_t width = Min<int64_t>(kGatherVectors * kLanes<T>, channels - c);
    const int tail = width % kLanes<T>;
    WithConstant<kGatherVectors>(CeilDiv(width, kLanes<T>), [&](auto vectors) {
      const auto gather = tail ? GatherVectors<vectors(), true, T> : GatherVectors<vectors(), false, T>;
      next = gather(tap, end, in.From(0, c), tail, {to.data + c, to.stride});
    });
  }
  return next;
}

// Up to kChunkSlots slots of a bundle.
struct Chunk {
  const uint16_t* row_in_tile;
  int64_t slots;
};

template <typename T, typename Visit>
void ForEachChunk(const Slots<Device, T>& slots, const Bundle& bundle, Visit visit) {
  const Tap<T>*tap = &slots.taps[bundle.begin], *const end = tap + bundle.taps;
  for (int64_t slot = 0; slot < bundle.slots; slot += kChunkSlots) {
    tap = visit(Chunk{&slots.row_in_tile[bundle.begin + slot], Min(kChunkSlots, bundle.slots - slot)}, tap,
                end);
  }
}

// The rows of a chunk's slots in a tile's part of a matrix, as a `row_of`.
template <typename T>
struct SlotRows {
  Rows<T> tile;
  const uint16_t* row_in_tile;

  T* operator()(int64_t slot) const { return tile(row_in_tile[slot]); }
};

// The weights in blocks of columns, packed for Multiply: once, if each matrix serves several bundles, and
// otherwise at the time of use, which spares large weights a round trip through memory.
template <typename T>
class WeightBlocks {
 public:
  WeightBlocks(const Device& device, Weights<T> weights, int64_t width, int64_t uses)
      : weights_(weights),
        width_(width),
        blocks_(CeilDiv(weights.Columns(), width)),
        size_(Panels<T>::PackedSize(weights.Depth(), Columns(0))),
        scratch_(device, uses > 0 ? size_ : 0) {
    if (uses <= 2 * weights.count) return;
    packed_ = device.Allocate<T>(weights.count, blocks_, size_);
    ForRanges(device, weights.count * blocks_, CeilDiv(4 * kLoopGrain, size_),
              [&](int64_t i, int64_t end, int) {
                for (; i < end; ++i) PackBlock(i / blocks_, i % blocks_, &packed_[i * size_]);
              });
  }

  int64_t Columns(int64_t block) const { return Min(width_, weights_.Columns() - block * width_); }

  Panels<T> Get(int64_t weight, int64_t block, int worker) const {
    if (!packed_) return PackBlock(weight, block, scratch_[worker]);
    return Panels<T>::Packed(&packed_[(weight * blocks_ + block) * size_], weights_.Depth(), Columns(block));
  }

 private:
  Panels<T> PackBlock(int64_t weight, int64_t block, T* to) const {
    Matrix<T> matrix{weights_.data + weight * weights_.in * weights_.out, weights_.out};
    if (weights_.transposed) matrix = matrix.Transposed();
    return Pack(matrix.From(0, block * width_), weights_.Depth(), Columns(block), to);
  }

  Weights<T> weights_;
  int64_t width_, blocks_, size_;
  Scratch<T> scratch_;
  Array<T> packed_;
};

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

// With many input channels and few weights it is cheaper to multiply every input with every weight, and
// gather the narrow results. That table may be no larger than the input.
template <typename T>
bool PrefersMultiplyFirst(const Slots<Device, T>& slots, const Pass<T>& pass) {
  constexpr double kGatherCost = 6;  // of one value, in multiply-adds
  const double depth = pass.in.channels, columns = WholeVectors<T>(pass.out.channels);
  const double gather_first = (slots.slot_count * columns + slots.tap_count * kGatherCost) * depth;
  const double multiply_first =
      (pass.in.rows * depth * pass.weights.count + slots.tap_count * kGatherCost) * columns;
  return !pass.weight_grad && pass.weights.count * pass.out.channels <= pass.in.channels &&
         multiply_first < gather_first;
}

template <typename T>
void MultiplyFirst(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  const int64_t depth = pass.in.channels, columns = pass.out.channels, count = pass.weights.count;
  const int64_t inputs = pass.in.signals * pass.in.rows, stride = count * columns, tiles = slots.tiles.size();
  const Array<T> table = device.Allocate<T>(inputs, stride);
  const WeightBlocks<T> weights(device, pass.weights, columns, CeilDiv(inputs, 24) * count);
  ForRanges(device, inputs, 24, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t k = 0; k < count; ++k) {
      Multiply<Result::kSet>({end - begin, depth, columns}, Matrix<T>{pass.in.Row(0, begin), depth},
                             weights.Get(k, 0, worker),
                             Rows<T>{&table[begin * stride + k * columns], stride});
    }
  });
  const Scratch<T> scratch(device, kChunkSlots * RowStride<T>(columns));
  device.ParallelFor(pass.in.signals * tiles, [&](int64_t unit, int worker) {
    const Tile& tile = slots.tiles[unit % tiles];
    const Rows<T> out{pass.out.Row(unit / tiles, tile.first_row), columns};
    const Rows<T> gathered{scratch[worker], RowStride<T>(columns)};
    std::fill_n(out.data, tile.rows * columns, 0);
    for (const Bundle& bundle : tile.bundles) {
      const Matrix<T> in{&table[unit / tiles * pass.in.rows * stride + bundle.weight * columns], stride};
      ForEachChunk(slots, bundle, [&](Chunk chunk, const Tap<T>* tap, const Tap<T>* end) {
        const Tap<T>* const next = Gather(tap, end, in, columns, gathered);
        for (int64_t i = 0; i < chunk.slots; ++i) {
          for (int64_t c = 0; c < columns; ++c) out(chunk.row_in_tile[i])[c] += gathered(i)[c];
        }
        return next;
      });
    }
  });
}

}  // namespace

template <typename Device, typename T>
void Multiplier<Device, T>::Run(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  if (PrefersMultiplyFirst(slots, pass)) return MultiplyFirst(device, slots, pass);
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
