// The graph ops: their signatures, shape checks and calls into cc/graph.
#include "cc/graph/graclus.h"
#include "cc/graph/offsets.h"
#include "cc/graph/pool.h"
#include "cc/ops/binding.h"

namespace tf_spline::ops {
namespace {

graph::Indices IndicesOf(const Call& call, int i) {
  const bool is_int32 = call.Input(i).dtype() == tensorflow::DT_INT32;
  return {is_int32 ? call.In<int32_t>(i) : nullptr, is_int32 ? nullptr : call.In<int64_t>(i),
          call.Input(i).dim_size(0)};
}

void CheckCount(const char* what, int64_t count) {
  Require(count < kMaxInt32, "there may be at most ", kMaxInt32 - 1, " ", what, ", got ", count);
}

// An op whose first inputs are a batch of graphs.
struct BatchOp {
  enum { kPositions, kEdges, kNodeCounts, kExtraInput };

  static void CheckShapes(const Inputs& in) {
    Expect("positions", in[kPositions], {kUnknown, kUnknown}, "nodes, axes");
    Expect("edges", in[kEdges], {kUnknown, 2}, "rows of source and target");
    Expect("node_counts", in[kNodeCounts], {kUnknown}, "one per graph");
    Require(in[kPositions][1] != 0, "positions must have at least one axis, got shape ", in[kPositions]);
    CheckCount("nodes", in[kPositions][0]), CheckCount("graphs", in[kNodeCounts][0]);
  }

  template <typename T>
  static graph::Positions<T> PositionsOf(const Call& call) {
    return {call.In<T>(kPositions), call.Input(kPositions).dim_size(0), call.Input(kPositions).dim_size(1)};
  }

  template <typename T, typename Device>
  static graph::Batch BatchOf(const Device& device, const Call& call) {
    return graph::CheckedBatch(device, PositionsOf<T>(call), IndicesOf(call, kEdges),
                               IndicesOf(call, kNodeCounts));
  }
};

struct EdgeOffsetsOp : BatchOp {
  graph::Scope scope;

  explicit EdgeOffsetsOp(const Attributes& attributes) {
    using graph::Scope;
    const auto name = attributes.Get<std::string>("scope");
    scope = name == "graph" ? Scope::kGraph : name == "target" ? Scope::kTarget : Scope::kUnscaled;
  }

  Shapes OutputShapes(const Inputs& in) const {
    CheckShapes(in);
    return {{in[kEdges][0], in[kPositions][1]}, {in[kEdges][0]}, {in[kEdges][0]}};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    graph::EdgeOffsets(device, BatchOf<T>(device, call), PositionsOf<T>(call), scope,
                       {call.Out<T>(0), call.Out<T>(1), call.Out<int32_t>(2)});
  }
};

// An op that returns a coarser batch.
struct MergingOp : BatchOp {
  static Shapes CoarseShapes(const Inputs& in) {
    CheckShapes(in);
    return {{kUnknown, 2}, {kUnknown, in[kPositions][1]}, {in[kNodeCounts][0]}, {in[kPositions][0]}};
  }

  template <typename T, typename Device>
  static void Return(const Device& device, const Call& call, const graph::Coarse<T>& coarse) {
    const auto finest = PositionsOf<T>(call);
    call.Allocate(0, {coarse.batch.edge_count, 2}), call.Allocate(1, {coarse.batch.nodes, finest.axes});
    graph::Coarsening<Device, T>::Write(
        device, coarse, finest,
        {call.Out<int32_t>(0), call.Out<T>(1), call.Out<int32_t>(2), call.Out<int32_t>(3)});
  }
};

struct CoarsenOp : MergingOp {
  explicit CoarsenOp(const Attributes&) {}

  Shapes OutputShapes(const Inputs& in) const {
    const Shapes shapes = CoarseShapes(in);
    Expect("leaders", in[kExtraInput], {in[kPositions][0]}, "one per node");
    return shapes;
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    Return(device, call,
           graph::Coarsening<Device, T>::CheckAndMerge(device, BatchOf<T>(device, call),
                                                       call.In<int32_t>(kExtraInput), PositionsOf<T>(call)));
  }
};

struct GraclusOp : MergingOp {
  int64_t rounds;

  explicit GraclusOp(const Attributes& attributes) : rounds(attributes.Get<int64_t>("rounds")) {}

  Shapes OutputShapes(const Inputs& in) const {
    Expect("seed", in[kExtraInput], {}, "a scalar");
    return CoarseShapes(in);
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    Return(device, call,
           graph::Graclus(device, BatchOf<T>(device, call), PositionsOf<T>(call), rounds,
                          call.In<int64_t>(kExtraInput)));
  }
};

// An op from features with one number of rows to features with another.
struct PoolingOp {
  enum { kFeatures, kCluster, kExtraInput };
  bool check_range;

  explicit PoolingOp(const Attributes& attributes) : check_range(attributes.Get<bool>("check_range")) {}

  template <typename T, typename Device>
  graph::Clusters ClustersOf(const Device& device, const Call& call, const Tensor& pooled) const {
    const graph::Clusters clusters{call.In<int32_t>(kCluster), call.Input(kCluster).dim_size(0),
                                   pooled.dim_size(pooled.dims() - 2)};
    if (check_range) graph::Pool<Device, T>::CheckRange(device, clusters);
    return clusters;
  }

  static Shape WithRows(const char* name, const Inputs& in, int64_t rows) {
    Shape shape = in[kFeatures];
    Require(!shape.ranked || shape.Rank() == 2 || shape.Rank() == 3, name,
            " must have shape [nodes, channels] or [signals, nodes, channels], got ", shape);
    CheckCount("nodes", std::max(shape[-2], rows));
    if (shape.ranked) shape.sizes.rbegin()[1] = rows;
    return shape;
  }

  static graph::FeatureShape FeatureShapeOf(const Tensor& features) {
    return {features.dims() == 3 ? features.dim_size(0) : 1, features.dim_size(features.dims() - 1)};
  }
};

struct ClusterMaxOp : PoolingOp {
  using PoolingOp::PoolingOp;

  Shapes OutputShapes(const Inputs& in) const {
    const Shape out = WithRows("x", in, in.count(kExtraInput, "num_clusters"));
    Expect("cluster", in[kCluster], {in[kFeatures][-2]}, "one per node of x");
    return {out, out};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    const Tensor& x = call.Input(kFeatures);
    graph::Pool<Device, T>::Maximum(device, ClustersOf<T>(device, call, call.Output(0)), FeatureShapeOf(x),
                                    call.In<T>(kFeatures), call.Out<T>(0), call.Out<int32_t>(1));
  }
};

struct ClusterMaxGradOp : PoolingOp {
  using PoolingOp::PoolingOp;

  Shapes OutputShapes(const Inputs& in) const {
    Expect("cluster", in[kCluster], {kUnknown}, "one per node");
    Expect("winners", in[kExtraInput], in[kFeatures], "that of out_grad");
    return {WithRows("out_grad", in, in[kCluster][0])};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    const Tensor& out_grad = call.Input(kFeatures);
    graph::Pool<Device, T>::MaximumGradient(device, ClustersOf<T>(device, call, out_grad),
                                            FeatureShapeOf(out_grad), call.In<int32_t>(kExtraInput),
                                            call.In<T>(kFeatures), call.Out<T>(0));
  }
};

}  // namespace

// SavedModels hold these names and signatures. Only attributes with defaults may be added to them.
// clang-format off
#define BATCH_INPUTS \
    Input("positions: T").Input("edges: Tindex").Input("node_counts: Tcount") \
    .Attr("T: {float, double}").Attr("Tindex: {int32, int64}").Attr("Tcount: {int32, int64}")
#define COARSE_OUTPUTS \
    Output("coarse_edges: int32").Output("coarse_positions: T").Output("coarse_node_counts: int32") \
    .Output("cluster: int32")

REGISTER_OP("TfSplineEdgeOffsets")
    .BATCH_INPUTS.Attr("scope: {'unscaled', 'graph', 'target'}")
    .Output("offsets: T").Output("scales: T").Output("groups: int32")
    .SetShapeFn(ShapeFunction<EdgeOffsetsOp>)
    .Doc("positions[source] - positions[target], over the largest absolute component within `scope`.");
TFS_REGISTER_KERNELS("TfSplineEdgeOffsets", EdgeOffsetsOp);

REGISTER_OP("TfSplineCoarsen")
    .BATCH_INPUTS.Input("leaders: int32").COARSE_OUTPUTS
    .SetShapeFn(ShapeFunction<CoarsenOp>)
    .Doc("Merges the nodes that have the same leader.");
TFS_REGISTER_KERNELS("TfSplineCoarsen", CoarsenOp);

REGISTER_OP("TfSplineGraclus")
    .BATCH_INPUTS.Input("seed: int64").Attr("rounds: int >= 1").COARSE_OUTPUTS
    .SetShapeFn(ShapeFunction<GraclusOp>)
    .Doc("Merges pairs of neighbours, `rounds` times. The low 32 bits of `seed` fix the order of the visits.");
TFS_REGISTER_KERNELS("TfSplineGraclus", GraclusOp);

// Checking that `cluster` is in range synchronises a GPU's stream. Without `check_range`, a node whose
// cluster is out of range is ignored. An int64 `num_clusters` synchronises too, because only int32 stays on
// the host.
REGISTER_OP("TfSplineClusterMax")
    .Input("x: T").Input("cluster: int32").Input("num_clusters: Tcount").Attr("T: {float, double}")
    .Attr("Tcount: {int32, int64} = DT_INT64").Attr("check_range: bool = true")
    .Output("out: T").Output("winners: int32")
    .SetShapeFn(ShapeFunction<ClusterMaxOp>)
    .Doc("The largest value of each channel in each cluster, and the node that has it.");
TFS_REGISTER_KERNELS("TfSplineClusterMax", ClusterMaxOp, .HostMemory("num_clusters"));

REGISTER_OP("TfSplineClusterMaxGrad")
    .Input("out_grad: T").Input("cluster: int32").Input("winners: int32").Attr("T: {float, double}")
    .Attr("check_range: bool = true")
    .Output("x_grad: T")
    .SetShapeFn(ShapeFunction<ClusterMaxGradOp>)
    .Doc("The gradient of TfSplineClusterMax.");
TFS_REGISTER_KERNELS("TfSplineClusterMaxGrad", ClusterMaxGradOp);
// clang-format on

}  // namespace tf_spline::ops
