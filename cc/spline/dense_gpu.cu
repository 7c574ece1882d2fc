// Small kernels on graphs with many edges per node. Instead of one product per edge, there is one per node,
// with a *table* [signals, nodes, weights, channels] on the side that has fewer channels:
//
//   sum first:       table[row, k] = sum of basis[e, k] * in[input of e]    out = table @ weights
//   multiply first:  table[input, k] = in[input] @ weights[k]               out = sum of basis[e, k] * table
//
// The first table also gives the weight gradient. Tables are in full precision, and padded to whole packets.
#include "cc/runtime/gemm_gpu.h"
#include "cc/runtime/segmented_sum_gpu.h"
#include "cc/spline/dense.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

template <typename T>
struct Table {
  T* data;
  int64_t nodes;
  int weights, packets;  // `packets` is per weight

  TFS_INLINE int Packets() const { return weights * packets; }
  TFS_INLINE int64_t Width() const { return Packets() * kPacket<T>; }
  __device__ T* At(int64_t signal, int64_t node, int packet) const {
    return data + ((signal * nodes + node) * Packets() + packet) * kPacket<T>;
  }
};

template <typename T>
struct EdgesByRow {
  Segments<int32_t> segments;
  const int32_t* input;
  const T *basis, *scale;

  explicit EdgesByRow(const Taps<T>& taps)
      : segments{taps.by_row->begin.get(), taps.by_row->order.get(), taps.rows, taps.edges},
        input(taps.input),
        basis(taps.basis),
        scale(taps.scale) {}

  __device__ T Scale(int32_t edge) const { return scale ? scale[edge] : 1; }
};

// The weights as one matrix, with the narrow side's channels laid out like a row of the table: [Width(),
// columns] for summing first, and otherwise [depth, Width()].
template <typename T>
Array<T> Flatten(const Gpu& device, Weights<T> weights, Table<T> table, bool sums_first) {
  const int64_t width = table.Width(), padded = table.packets * kPacket<T>;
  const int64_t rows = sums_first ? width : weights.Depth(), columns = sums_first ? weights.Columns() : width;
  const Array<T> flat = device.Allocate<T>(rows, columns);
  T* const to = flat.get();
  ForEach(
      device, rows, columns, TFS_LAMBDA(int64_t i, int64_t j) {
        const int64_t weight = (sums_first ? i : j) / padded;
        const int64_t p = sums_first ? i % padded : i, column = sums_first ? j : j % padded;
        to[i * columns + j] =
            p < weights.Depth() && column < weights.Columns() ? weights.At(weight, p, column) : 0;
      });
  return flat;
}

// Terms for SegmentedSum, which fill a table.
template <typename T>
struct InputTerms {
  using Sum = Packet<T, kPacket<Full<T>>>;

  EdgesByRow<Full<T>> edges;
  Features<const T> in;
  Table<Full<T>> table;

  __device__ void AddTo(Sum& sum, Slice slice, int item) const {
    const int32_t edge = edges.segments.Member(item);
    const int weight = int(slice.index) / table.packets,
              channel = int(slice.index) % table.packets * Sum::kSize;
    const Full<T> basis = edges.basis[MulWide(edge, table.weights) + weight];
    if (basis == 0) return;
    sum.AddFrom(in.Row(slice.signal, edges.input[edge]) + channel, in.channels - channel,
                basis * edges.Scale(edge));
  }
  __device__ void Write(const Sum& sum, Slice slice, int64_t row) const {
    sum.template As<Full<T>>().Store(table.At(slice.signal, row, slice.index));
  }
};

// Terms for SegmentedSum, which read a table.
template <typename T>
struct TableTerms {
  using Sum = Packet<Full<T>>;

  EdgesByRow<Full<T>> edges;
  Table<Full<T>> table;
  Features<T> out;

  __device__ void AddTo(Sum& sum, Slice slice, int item) const {
    const int32_t edge = edges.segments.Member(item);
    const Full<T>* const basis = edges.basis + MulWide(edge, table.weights);
    const Full<T>* const products = table.At(slice.signal, edges.input[edge], slice.index);
    Sum message;
    TFS_ROLLED for (int weight = 0; weight < table.weights; ++weight) {
      if (basis[weight] != 0)
        message.Add(Sum::Load(products + weight * table.packets * Sum::kSize), basis[weight]);
    }
    sum.Add(message, edges.Scale(edge));
  }
  __device__ void Write(const Sum& sum, Slice slice, int64_t row) const {
    const int64_t channel = slice.index * Sum::kSize;
    sum.template As<T>().Write(out.Row(slice.signal, row) + channel, out.channels - channel);
  }
};

// The weight gradient's partial sums, [parts, columns, Width()], as one segment and its terms for
// SegmentedSum.
struct SingleSegment {
  int64_t count, rows;

  __device__ int64_t Begin(int64_t segment) const { return segment * rows; }
};

template <typename T>
struct PartialSumTerms {
  using Sum = Packet<T>;

  Table<T> parts;  // with a part for each signal, and a column for each node
  Weights<T> weights;
  T* weight_grad;

  __device__ void AddTo(Sum& sum, Slice slice, int part) const {
    sum.Add(Sum::Load(parts.At(part, slice.signal, slice.index)));
  }
  __device__ void Write(const Sum& sum, Slice slice, int64_t) const {
    const int weight = int(slice.index) / parts.packets,
              first = int(slice.index) % parts.packets * Sum::kSize;
    TFS_UNROLL for (int i = 0; i < Sum::kSize; ++i) {
      if (first + i < weights.Depth())
        weight_grad[weights.Index(weight, first + i, slice.signal)] = sum.value[i];
    }
  }
};

template <typename T>
void WeightGradFromTable(const Gpu& device, Table<Full<T>> table, const Pass<T>& pass) {
  // Deep enough that writing a partial sum costs less than reading its operands.
  constexpr int64_t kMinPieceDepth = 256;
  const int64_t columns = pass.out.channels, rows = pass.out.signals * pass.out.rows;
  const int64_t even_share = rows * TileCount(columns, table.Width()) / kTargetBlocks;
  Gemm<Full<T>, Full<T>, true, T> product{pass.out_grad, table.data, nullptr, columns, rows, table.Width()};
  product.piece_depth = Min<int64_t>(RoundUp(even_share + 1, kMinPieceDepth), kAccurateAdditions);
  const auto parts = device.Allocate<Full<T>>(product.Pieces(), columns, table.Width());
  product.out = parts.get();
  product.template Launch<T>(device);
  const PartialSumTerms<Full<T>> terms{
      {parts.get(), columns, table.weights, table.packets}, pass.weights, pass.weight_grad};
  SegmentedSum(device, SingleSegment{1, product.Pieces()}, columns, table.Packets(), terms);
}

template <typename T>
void SumFirst(const Gpu& device, const EdgesByRow<Full<T>>& edges, Table<Full<T>> table,
              const Pass<T>& pass) {
  const Features<T> out = pass.out;
  SegmentedSum(device, edges.segments, out.signals, table.Packets(), InputTerms<T>{edges, pass.in, table});
  if (pass.weight_grad) WeightGradFromTable(device, table, pass);
  if (!out.data) return;
  const auto flat = Flatten(device, pass.weights, table, true);
  Gemm<Full<T>, T>{table.data, flat.get(), out.data, out.signals * out.rows, table.Width(), out.channels}
      .template Launch<T>(device);
}

template <typename T>
void MultiplyFirst(const Gpu& device, const EdgesByRow<Full<T>>& edges, Table<Full<T>> table,
                   const Pass<T>& pass) {
  const Features<const T> in = pass.in;
  const auto flat = Flatten(device, pass.weights, table, false);
  Gemm<Full<T>, Full<T>, false, T>{in.data,     flat.get(),   table.data, in.signals * in.rows,
                                   in.channels, table.Width()}
      .template Launch<T>(device);
  SegmentedSum(device, edges.segments, in.signals, table.packets, TableTerms<T>{edges, table, pass.out});
}

template <int kDegree, typename T>
void WriteDenseBasis(const Gpu& device, Pseudo<T> pseudo, T* basis) {
  const int weights = pseudo.grid.weights;
  ForEach(
      device, pseudo.edges, weights, TFS_LAMBDA(int64_t e, int64_t weight) {
        basis[e * weights + weight] = BasisOfWeight<kDegree>(pseudo.grid, pseudo.Of(e), weight);
      });
}

}  // namespace TFS_TARGET

// These bounds come from counts of operations and bytes, not from timings.
template <typename T>
bool DenseMultiplier<T>::IsCheaper(const Pseudo<Full<T>>& pseudo, Features<const T> x, int64_t targets,
                                   Weights<Full<T>> weights) {
  constexpr int64_t kMaxWeightsPerTap = 4;  // every edge loops over all weights
  constexpr int64_t kMinSaving = 2;         // in the products' arithmetic
  constexpr int64_t kMaxWidth = 1024, kMaxValues = 1 << 26;
  const int64_t nodes = Max(x.rows, targets), taps = pseudo.grid.taps;
  const int64_t width = weights.count * RoundUp(Min(weights.in, weights.out), kPacket<Full<T>>);
  return weights.count <= kMaxWeightsPerTap * taps &&
         kMinSaving * nodes * weights.count <= pseudo.edges * taps && width <= kMaxWidth &&
         x.signals <= kMaxValues / (nodes * width);
}

template <typename T>
Array<Full<T>> DenseMultiplier<T>::Basis(const Gpu& device, const Pseudo<Full<T>>& pseudo) {
  const auto basis = device.Allocate<Full<T>>(pseudo.edges, pseudo.grid.weights);
  WithDegree(pseudo.grid,
             [&](auto degree) { WriteDenseBasis<decltype(degree)::value>(device, pseudo, basis.get()); });
  return basis;
}

template <typename T>
void DenseMultiplier<T>::Run(const Gpu& device, const Taps<Full<T>>& taps, const Pass<T>& pass) {
  const bool sums_first = pass.in.channels <= pass.out.channels;
  const int packets = CeilDiv(Min(pass.in.channels, pass.out.channels), kPacket<Full<T>>);
  Table<Full<T>> table{nullptr, sums_first ? pass.out.rows : pass.in.rows, int(taps.weights), packets};
  const auto storage = device.Allocate<Full<T>>(pass.in.signals, table.nodes, table.Width());
  table.data = storage.get();
  const EdgesByRow<Full<T>> edges(taps);
  sums_first ? SumFirst(device, edges, table, pass) : MultiplyFirst(device, edges, table, pass);
}

#define TFS_INSTANTIATE(T) template struct DenseMultiplier<T>;
TFS_FOR_FEATURE_TYPES(TFS_INSTANTIATE)

}  // namespace tf_spline::spline
