// Gather, multiply, sum. A thread block gathers 64 slots of one weight index into shared memory, multiplies
// them and writes one product per slot; a second kernel adds up each row's products. The weight gradient is
// summed over pieces of a bundle, which are then added in order. Nothing is atomic, so the bits repeat.
#include "cc/runtime/product_gpu.h"
#include "cc/spline/slots_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kScratchValues = 1 << 26;

// Consecutive slots of a bundle, as places in `order`.
struct Piece {
  int weight, first, slots;
  bool leads;  // its bundle
};

// One tile of the sorted slots, as kernels see it.
template <typename T>
struct TileView {
  const GpuTap<T>* taps;
  const int32_t *tap_begin, *row_of_slot, *order, *bundle_begin;
  TileStart start, end;
  int weights;

  TileView(const Slots<Gpu, T>& slots, int64_t tile, int64_t weight_count)
      : taps(slots.taps.get()),
        tap_begin(slots.tap_begin.get()),
        row_of_slot(slots.row_of_slot.get()),
        order(slots.order.get()),
        bundle_begin(slots.bundle_begin.get() + tile * weight_count),
        start(slots.tiles[tile]),
        end(slots.tiles[tile + 1]),
        weights(weight_count) {}

  TFS_INLINE int64_t SlotCount() const { return end.slot - start.slot; }

  // Pieces of `size` slots are numbered without a scan, by leaving room for one more piece after each bundle.
  // The numbers left over stand for empty pieces.
  TFS_INLINE int64_t Pieces(int size) const { return SlotCount() / size + weights; }
  __device__ int64_t FirstPiece(int weight, int size) const {
    return (bundle_begin[weight] - start.slot) / size + weight;
  }

  __device__ Piece FindPiece(int64_t number, int size) const {
    int low = 0, high = weights;
    while (high - low > 1) {
      const int middle = (low + high) / 2;
      FirstPiece(middle, size) <= number ? low = middle : high = middle;
    }
    const int64_t skipped = (number - FirstPiece(low, size)) * size, first = bundle_begin[low] + skipped;
    return {low, int(first), int(Min<int64_t>(bundle_begin[low + 1] - first, size)), skipped == 0};
  }

  __device__ Strip<T> Gather(int slot, Features<const T> in, int64_t signal, int64_t channel,
                             int count) const {
    Strip<T> sum;
    for (int i = tap_begin[slot], last = tap_begin[slot + 1]; i < last; ++i) {
      const GpuTap<T> tap = taps[i];
      sum.Add(in.Row(signal, tap.input) + channel, count, tap.basis);
    }
    return sum;
  }

  __device__ Strip<T> Own(int slot, Features<const T> own, int64_t signal, int64_t channel, int count) const {
    return ReadStrip(own.Row(signal, row_of_slot[slot]) + channel, count);
  }
};

// Multiplies each slot's gathered inputs, or else its own row, with some columns of its weight.
template <typename T, bool kGathers>
struct SlotProducts {
  TileView<T> tile;
  Features<const T> in;
  Weights<T> weights;
  int64_t first_signal, first_column;
  Features<T> products;  // [signals, the tile's slots, columns]

  int64_t Blocks() const { return products.signals * tile.Pieces(kTile) * CeilDiv(products.channels, kTile); }

  template <bool kTf32>
  __device__ void Run(int64_t block) const {
    const int64_t across = CeilDiv(products.channels, kTile), column = block % across * kTile;
    const int64_t signal = block / across / tile.Pieces(kTile);
    const Piece piece = tile.FindPiece(block / across % tile.Pieces(kTile), kTile);
    if (piece.slots <= 0) return;
    const int32_t* const slot = tile.order + piece.first;
    const auto left = MakeOperand(piece.slots, true, [&](int64_t i, int64_t channel, int count) {
      return kGathers ? tile.Gather(slot[i], in, first_signal + signal, channel, count)
                      : tile.Own(slot[i], in, first_signal + signal, channel, count);
    });
    const T* const matrix = weights.data + piece.weight * weights.in * weights.out +
                            (first_column + column) * (weights.transposed ? weights.out : 1);
    const auto right =
        MakeOperand(products.channels - column, weights.transposed, [&](int64_t line, int64_t at, int count) {
          return ReadStrip(matrix + line * weights.out + at, count);
        });
    TileProduct<T, kTf32>(left, right, in.channels, [&](int i, int j, T value) {
      products.Row(signal, slot[i] - tile.start.slot)[column + j] = value;
    });
  }
};

// Calls use(batch) after each batch of products, with as many columns and signals as fit the scratch memory.
template <bool kGathers, typename T, typename Use>
void InBatches(const Gpu& device, const TileView<T>& tile, Features<const T> in, Weights<T> weights,
               int64_t most_signals, Use use) {
  const int64_t slots = Max<int64_t>(tile.SlotCount(), 1), all_columns = weights.Columns();
  const int64_t columns = Min(all_columns, Max<int64_t>(kScratchValues / slots / kTile, 1) * kTile);
  const int64_t signals = Min(most_signals, Max<int64_t>(kScratchValues / (slots * columns), 1));
  const Array<T> scratch = device.Allocate<T>(signals, slots, columns);
  for (int64_t signal = 0; signal < in.signals; signal += signals) {
    for (int64_t column = 0; column < all_columns; column += columns) {
      const Features<T> products{scratch.get(), Min(signals, in.signals - signal), slots,
                                 Min(columns, all_columns - column)};
      const SlotProducts<T, kGathers> batch{tile, in, weights, signal, column, products};
      LaunchProducts<T>(device, batch.Blocks(), batch);
      use(batch);
    }
  }
}

template <typename T>
void SumRows(const Gpu& device, SlotProducts<T, true> batch, const int32_t* slot_begin, Features<T> out) {
  const TileStart start = batch.tile.start;
  const Features<T> products = batch.products;
  const int64_t rows = batch.tile.end.row - start.row, first_signal = batch.first_signal,
                first_column = batch.first_column;
  ForEach(
      device, products.signals * rows, products.channels, TFS_LAMBDA(int64_t i, int64_t column) {
        const int64_t signal = i / rows, row = start.row + i % rows;
        T sum = 0;
        for (int slot = slot_begin[row], last = slot_begin[row + 1]; slot < last; ++slot) {
          sum += products.Row(signal, slot - start.slot)[column];
        }
        out.Row(first_signal + signal, row)[first_column + column] = sum;
      });
}

// Takes a batch of one signal.
template <typename T>
void AddTapDots(const Gpu& device, SlotProducts<T, false> batch, const Slots<Gpu, T>& slots,
                Features<const T> in, T* basis_grad) {
  const int32_t *const ids = slots.ids.get(), *const slot_of_tap = slots.slot_of_tap.get();
  ForEach(
      device, batch.tile.end.tap - batch.tile.start.tap, TFS_LAMBDA(int64_t i) {
        const int64_t tap = batch.tile.start.tap + i;
        const T* const product = batch.products.Row(0, slot_of_tap[tap] - batch.tile.start.slot);
        const T* const input = in.Row(batch.first_signal, batch.tile.taps[tap].input) + batch.first_column;
        T sum = 0;
        for (int64_t c = 0; c < batch.products.channels; c += kStrip) {
          const int count = int(Min<int64_t>(batch.products.channels - c, kStrip));
          const Strip<T> a = ReadStrip(product + c, count), b = ReadStrip(input + c, count);
          for (int j = 0; j < kStrip; ++j) sum += a.value[j] * b.value[j];
        }
        basis_grad[ids[tap]] += sum;
      });
}

// A bundle's leading piece adds to the gradient itself. The others start at least `size` slots apart, which
// gives each its own matrix in `parts`.
template <typename T>
struct WeightProducts {
  TileView<T> tile;
  Features<const T> in, own;
  bool transposed;
  int size;
  T *weight_grad, *parts;

  TFS_INLINE int64_t MatrixSize() const { return in.channels * own.channels; }
  TFS_INLINE int64_t BlocksPerPiece() const {
    return CeilDiv(in.channels, kTile) * CeilDiv(own.channels, kTile);
  }
  __device__ T* Part(int64_t first) const { return parts + (first - tile.start.slot) / size * MatrixSize(); }

  template <bool kTf32>
  __device__ void Run(int64_t block) const {
    const int64_t across = CeilDiv(own.channels, kTile);
    const int64_t row = block % BlocksPerPiece() / across * kTile, column = block % across * kTile;
    const Piece piece = tile.FindPiece(block / BlocksPerPiece(), size);
    if (piece.slots <= 0) return;
    const int32_t* const slot = tile.order + piece.first;
    const auto left = MakeOperand(in.channels - row, false, [&](int64_t p, int64_t at, int count) {
      return tile.Gather(slot[p % piece.slots], in, p / piece.slots, row + at, count);
    });
    const auto right = MakeOperand(own.channels - column, false, [&](int64_t p, int64_t at, int count) {
      return tile.Own(slot[p % piece.slots], own, p / piece.slots, column + at, count);
    });
    T* const matrix = piece.leads ? weight_grad + piece.weight * MatrixSize() : Part(piece.first);
    TileProduct<T, kTf32>(left, right, in.signals * piece.slots, [&](int i, int j, T value) {
      T& to =
          matrix[transposed ? (column + j) * in.channels + row + i : (row + i) * own.channels + column + j];
      to = piece.leads ? to + value : value;
    });
  }
};

template <typename T>
void AddWeightGrad(const Gpu& device, const TileView<T>& tile, const Pass<T>& pass) {
  const int64_t matrix_size = pass.weights.in * pass.weights.out, slots = tile.SlotCount();
  const int64_t affordable = CeilDiv(slots, Max<int64_t>(kScratchValues / matrix_size, 1));
  const int size = int(Max(affordable, Max<int64_t>(512 / pass.in.signals, kTileDepth)));
  const Array<T> parts = device.Allocate<T>(slots > size ? slots / size + 1 : 0, matrix_size);
  const Features<const T> own{pass.own, pass.out.signals, pass.out.rows, pass.out.channels};
  const WeightProducts<T> work{tile, pass.in,          own,        pass.weights.transposed,
                               size, pass.weight_grad, parts.get()};
  LaunchProducts<T>(device, tile.Pieces(size) * work.BlocksPerPiece(), work);
  ForEach(
      device, slots > size ? tile.weights : 0, matrix_size, TFS_LAMBDA(int64_t weight, int64_t i) {
        const int64_t second = int64_t{work.tile.bundle_begin[weight]} + work.size,
                      end = work.tile.bundle_begin[weight + 1];
        T sum = 0;
        for (int64_t first = second; first < end; first += work.size) sum += work.Part(first)[i];
        if (second < end) work.weight_grad[weight * work.MatrixSize() + i] += sum;
      });
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Multiplier<Device, T>::Run(const Device& device, const Slots<Device, T>& slots, const Pass<T>& pass) {
  if (pass.weight_grad) Zero(device, pass.weight_grad, pass.weights.Size());
  for (size_t index = 0; index + 1 < slots.tiles.size(); ++index) {
    const TileView<T> tile(slots, index, pass.weights.count);
    if (pass.weight_grad) AddWeightGrad(device, tile, pass);
    if (!pass.out.data) continue;
    InBatches<true>(device, tile, pass.in, pass.weights, pass.in.signals,
                    [&](const auto& batch) { SumRows(device, batch, slots.slot_begin.get(), pass.out); });
  }
}

template <typename Device, typename T>
void Multiplier<Device, T>::BasisGradient(const Device& device, const Slots<Device, T>& slots,
                                          Features<const T> in, Weights<T> weights, Features<const T> own,
                                          T* basis_grad) {
  Zero(device, basis_grad, slots.tiles.back().tap);
  for (size_t index = 0; index + 1 < slots.tiles.size(); ++index) {
    InBatches<false>(device, TileView<T>(slots, index, weights.count), own, weights.Transposed(), 1,
                     [&](const auto& batch) { AddTapDots(device, batch, slots, in, basis_grad); });
  }
}

template struct Multiplier<Device, float>;
template struct Multiplier<Device, double>;

}  // namespace tf_spline::spline
