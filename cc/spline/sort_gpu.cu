// Two stable radix sorts of the edges: by row, unless they are already sorted, and then by tile and cell. A
// last kernel gathers the edges and computes their basis in that order. See slots_gpu.h for the layout.
#include "cc/runtime/operand_gpu.h"
#include "cc/spline/radix_sort_gpu.h"
#include "cc/spline/slots_gpu.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

constexpr int64_t kTileEdges = 1 << 20;

// CSR offsets of sorted keys: where each key from 0 to `key_limit`, inclusive, starts.
template <typename Key>
Array<int32_t> Offsets(const Gpu& device, const Key* keys, int64_t count, int64_t key_limit) {
  const Array<int32_t> begin = device.Allocate<int32_t>(key_limit + 1);
  int32_t* const to = begin.get();
  ForEach(device, key_limit + 1, TFS_LAMBDA(int64_t key) { to[key] = LowerBound(keys, count, Key(key)); });
  return begin;
}

// Groups the numbers below `count` by their keys.
template <typename KeyOf>
Grouping SortBy(const Gpu& device, int64_t count, int64_t key_limit, KeyOf key_of) {
  const Array<uint32_t> both_keys = device.Allocate<uint32_t>(2, count);
  const Array<int32_t> orders[2] = {device.Allocate<int32_t>(count), device.Allocate<int32_t>(count)};
  uint32_t* const keys = both_keys.get();
  int32_t* const order = orders[0].get();
  ForEach(device, count, TFS_LAMBDA(int64_t i) { keys[i] = key_of(int32_t(i)), order[i] = int32_t(i); });
  cub::DoubleBuffer<uint32_t> key_buffers(keys, keys + count);
  cub::DoubleBuffer<int32_t> order_buffers(order, orders[1].get());
  if (key_limit > 1) RadixSort(device, key_buffers, order_buffers, count, BitsFor(key_limit - 1));
  return {orders[order_buffers.selector], Offsets(device, key_buffers.Current(), count, key_limit)};
}

struct RowOfEdge {
  const int32_t* row;

  __device__ uint32_t operator()(int32_t e) const { return row[e]; }
};

template <typename T>
struct KeyOfNumber {
  RowOrder row_order;  // in the order of the edges' numbers
  Pseudo<T> pseudo;
  const int32_t* weight_index;  // for explicit taps, instead of `pseudo`
  uint32_t tile_edges, cells;

  __device__ uint32_t operator()(int32_t number) const {
    const int64_t id = row_order.Id(number);
    return number / tile_edges * cells +
           (weight_index ? weight_index[id] : pseudo.grid.CellAt(pseudo.Of(id)));
  }
};

// The row of each tile's first edge, but 0 for the first tile, and then the last row.
inline std::vector<int32_t> FirstRowsOfTiles(const Gpu& device, RowOrder row_order, int64_t tiles,
                                             int64_t tile_edges, int32_t rows) {
  if (tiles == 1) return {0, rows - 1};  // without synchronising the stream
  const Array<int32_t> storage = device.Allocate<int32_t>(tiles + 1);
  int32_t* const to = storage.get();
  ForEach(
      device, tiles + 1, TFS_LAMBDA(int64_t t) {
        to[t] = t == 0 ? 0 : t == tiles ? rows - 1 : row_order.Row(t * tile_edges);
      });
  return Fetch(device, to, tiles + 1);
}

// The B-spline values of each dimension at one edge. The loops are unrolled to keep them in registers.
template <int kDegree, typename T>
struct EdgeBasis {
  int dimensions;
  T values[kMaxDimensions][kDegree + 1];

  __device__ EdgeBasis(const Grid& grid, const T* pseudo) : dimensions(grid.dimensions) {
    TFS_UNROLL for (int d = 0; d < kMaxDimensions; ++d) {
      T fraction = 0;
      if (d < dimensions) grid.Locate(d, pseudo[d], fraction);
      BasisValues<kDegree>(fraction, values[d]);
    }
  }

  __device__ T Tap(unsigned tap) const {
    T product = 1;
    TFS_UNROLL for (int d = 0; d < kMaxDimensions; ++d, tap /= kDegree + 1) {
      if (d >= dimensions) continue;
      T factor = 0;  // A dynamic index would spill all values to local memory.
      TFS_UNROLL for (int j = 0; j <= kDegree; ++j) factor += T(j == tap % (kDegree + 1)) * values[d][j];
      product *= factor;
    }
    return product;
  }
};

// Writes the edges and their basis in the sorted order of their numbers.
template <int kDegree, typename T>
void WriteEdges(const Gpu& device, Taps<T> taps, KeyOfNumber<T> key, const int32_t* order, int64_t count,
                SortedEdges edges, T* basis) {
  ForEach(
      device, count, TFS_LAMBDA(int64_t i) {
        const int32_t number = order[i], e = key.row_order.InputEdge(number);
        edges.input[i] = taps.input ? taps.input[e] : e;
        edges.row[i] = key.row_order.Row(number), edges.number[i] = number;
        if (taps.scale) basis[key.pseudo.grid.taps * count + i] = taps.scale[e];
        if (taps.basis) {
          basis[i] = taps.basis[key.row_order.Id(number)];
          return;
        }
        const EdgeBasis<kDegree, T> of_edge(key.pseudo.grid, key.pseudo.Of(e));
        for (int tap = 0; tap < key.pseudo.grid.taps; ++tap) basis[tap * count + i] = of_edge.Tap(tap);
      });
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
Grouping Sorter<Device, T>::Group(const Device& device, const int32_t* row, int64_t edges, int64_t rows) {
  return SortBy(device, edges, rows, RowOfEdge{row});
}

template <typename Device, typename T>
Grouping Sorter<Device, T>::GroupSorted(const Device& device, const int32_t* row, int64_t edges,
                                        int64_t rows) {
  return {nullptr, Offsets(device, row, edges, rows)};
}

template <typename Device, typename T>
std::shared_ptr<const Slots<Device, T>> Sorter<Device, T>::Sort(const Device& device, const Taps<T>& taps) {
  const Pseudo<T> pseudo =
      taps.pseudo ? *taps.pseudo : Pseudo<T>{nullptr, 0, Grid::OfSingleTaps(taps.weights)};
  const Grid& grid = pseudo.grid;
  const Grouping by_row = taps.row ? *taps.by_row : Grouping{};
  const RowOrder row_order{by_row.order.get(), by_row.begin.get(), taps.row,
                           int32_t(taps.per_edge / grid.taps)};
  const int cells = grid.AllCells();
  const int64_t count = taps.edges * row_order.copies, tile_edges = Max<int64_t>(kTileEdges, cells);
  const int64_t tiles = CeilDiv(count, tile_edges);
  const std::vector<int32_t> rows = FirstRowsOfTiles(device, row_order, tiles, tile_edges, taps.rows);

  const RowOrder by_id{nullptr, nullptr, taps.row, row_order.copies};
  const KeyOfNumber<T> key{tiles == 1 ? by_id : row_order, pseudo, taps.weight_index, uint32_t(tile_edges),
                           uint32_t(cells)};
  const Grouping by_cell = SortBy(device, count, tiles * cells, key);
  const auto slots = std::make_shared<Slots<Device, T>>();
  slots->edges = device.template Allocate<int32_t>(3 * count + kOverrun);
  const SortedEdges edges{&slots->edges[0], &slots->edges[count], &slots->edges[2 * count]};
  slots->basis = device.template Allocate<T>((grid.taps + (taps.scale != nullptr)) * count + kOverrun);
  slots->cell_begin = by_cell.begin;
  const auto write = grid.degree <= 1   ? WriteEdges<1, T>
                     : grid.degree == 2 ? WriteEdges<2, T>
                                        : WriteEdges<3, T>;
  write(device, taps, key, by_cell.order.get(), count, edges, slots->basis.get());
  for (int64_t t = 0; t < tiles; ++t) {
    slots->tiles.push_back({grid, row_order, taps.scale, edges, slots->basis.get(), count,
                            by_cell.begin.get() + t * cells, cells, int(t * tile_edges),
                            int(Min(tile_edges, count - t * tile_edges)), rows[t], rows[t + 1], tiles == 1});
  }
  return slots;
}

template <typename Device, typename T>
std::shared_ptr<const Slots<Device, T>> Sorter<Device, T>::Reverse(const Device& device, const Taps<T>& taps,
                                                                   const Slots<Device, T>& forward) {
  if (forward.tiles.size() > 1) return Sort(device, taps);
  const auto slots = std::make_shared<Slots<Device, T>>(forward);
  GpuTile<T>& tile = slots->tiles[0];
  std::swap(tile.edges.input, tile.edges.row);
  tile.row_order = {taps.by_row->order.get(), taps.by_row->begin.get(), taps.row, tile.row_order.copies};
  tile.last_row = taps.rows - 1;
  return slots;
}

template struct Sorter<Device, float>;
template struct Sorter<Device, double>;

}  // namespace tf_spline::spline
