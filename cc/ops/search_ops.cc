#include "cc/ops/binding.h"
#include "cc/search/farthest.h"
#include "cc/search/neighbors.h"

namespace tf_spline::ops {
namespace {

// An op whose first inputs are a batch of point clouds.
struct CloudOp {
  enum { kPositions, kNodeCounts };

  static void CheckShapes(const Inputs& in) {
    Expect("positions", in[kPositions], {kUnknown, kUnknown}, "nodes, axes");
    Expect("node_counts", in[kNodeCounts], {kUnknown}, "one per graph");
    Require(in[kPositions][1] != 0, "positions must have at least one axis, got shape ", in[kPositions]);
    CheckRows("positions", in[kPositions]), CheckRows("node_counts", in[kNodeCounts]);
  }

  static void CheckRows(const char* name, const Shape& shape) {
    Require(shape[0] < kMaxInt32, name, " may have at most ", kMaxInt32 - 1, " rows, got ", shape[0]);
  }

  // From an input of positions, and the counts that follow it.
  template <typename T, typename Device>
  static search::Cloud<T> CloudOf(const Device& device, const Call& call, int input) {
    const Tensor& positions = call.Input(input);
    return search::CheckedCloud<Device, T>(
        device, {call.In<T>(input), positions.dim_size(0), positions.dim_size(1)},
        {nullptr, call.In<int64_t>(input + 1), call.Input(input + 1).dim_size(0)});
  }
};

struct NeighborsOp : CloudOp {
  enum { kQueries = 2, kQueryCounts, kMaxSquaredDistance };
  int64_t k, time_axis;
  bool bipartite;

  explicit NeighborsOp(const Attributes& attributes)
      : k(attributes.Get<int64_t>("k")),
        time_axis(attributes.Get<int64_t>("time_axis")),
        bipartite(attributes.Get<bool>("bipartite")) {}

  Shapes OutputShapes(const Inputs& in) const {
    CheckShapes(in);
    const int64_t axes = in[kPositions][1];
    if (bipartite) {
      Expect("queries", in[kQueries], {kUnknown, axes}, "as many axes as positions");
      Expect("query_counts", in[kQueryCounts], {in[kNodeCounts][0]}, "one per graph");
      CheckRows("queries", in[kQueries]);
    }
    Expect("max_squared_distance", in[kMaxSquaredDistance], {}, "a scalar");
    Require(axes == kUnknown || time_axis < axes, "time_axis must be below the ", axes, " axes, got ",
            time_axis);
    return {{kUnknown, 2}};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    const T bound = *call.In<T>(kMaxSquaredDistance);
    Require(bound >= 0, "max_squared_distance must not be negative or NaN, got ", bound);
    const search::Cloud<T> points = CloudOf<T>(device, call, kPositions);
    const search::Cloud<T> queries = bipartite ? CloudOf<T>(device, call, kQueries) : points;
    search::FindNeighbors(device, points, bipartite ? &queries : nullptr, {k, bound, time_axis},
                          [&](int64_t edges) {
                            call.Allocate(0, {edges, 2});
                            return call.Out<graph::Pair>(0);
                          });
  }
};

struct FarthestPointsOp : CloudOp {
  enum { kSampleCounts = 2 };

  explicit FarthestPointsOp(const Attributes&) {}

  Shapes OutputShapes(const Inputs& in) const {
    CheckShapes(in);
    Expect("sample_counts", in[kSampleCounts], {in[kNodeCounts][0]}, "one per graph");
    return {{kUnknown}, {in[kPositions][0]}};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    const auto allocate = [&](int64_t samples) {
      call.Allocate(0, {samples});
      return call.Out<int32_t>(0);
    };
    search::SampleFarthest(device, CloudOf<T>(device, call, kPositions), call.In<int64_t>(kSampleCounts),
                           allocate, call.Out<int32_t>(1));
  }
};

}  // namespace

// SavedModels hold these names and signatures. Only attributes with defaults may be added to them.
// clang-format off
// Unless `bipartite`, the points are their own queries, and `queries` and `query_counts` are not read.
REGISTER_OP("TfSplineNeighbors")
    .Input("positions: T").Input("node_counts: int64").Input("queries: T").Input("query_counts: int64")
    .Input("max_squared_distance: T").Attr("T: {float, double}")
    .Attr("k: int >= 1").Attr("bipartite: bool").Attr("time_axis: int >= -1")
    .Output("edges: int32")
    .SetShapeFn(ShapeFunction<NeighborsOp>)
    .Doc("Edges to each query from its `k` nearest points, among those earlier on `time_axis` unless it is -1.");
TFS_REGISTER_KERNELS("TfSplineNeighbors", NeighborsOp, .HostMemory("max_squared_distance"));

REGISTER_OP("TfSplineFarthestPoints")
    .Input("positions: T").Input("node_counts: int64").Input("sample_counts: int64").Attr("T: {float, double}")
    .Output("samples: int32").Output("cluster: int32")
    .SetShapeFn(ShapeFunction<FarthestPointsOp>)
    .Doc("Farthest-point sampling of each graph, and each node's nearest sample.");
TFS_REGISTER_KERNELS("TfSplineFarthestPoints", FarthestPointsOp);
// clang-format on

}  // namespace tf_spline::ops
