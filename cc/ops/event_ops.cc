#include "cc/ops/binding.h"
#include "cc/search/events.h"

namespace tf_spline::ops {
namespace {

struct EventGraphOp {
  enum { kEvents, kNodeCounts, kHistory, kRadius, kScale };
  int64_t k;

  explicit EventGraphOp(const Attributes& attributes) : k(attributes.Get<int64_t>("k")) {
    Require(k <= search::kMaxEventNeighbors, "k may be at most ", search::kMaxEventNeighbors, ", got ", k);
  }

  Shapes OutputShapes(const Inputs& in) const {
    Expect("events", in[kEvents], {kUnknown, kUnknown}, "events, columns");
    Require(in[kEvents][1] == kUnknown || in[kEvents][1] >= 3,
            "events must have the columns x, y and t, got shape ", in[kEvents]);
    Expect("node_counts", in[kNodeCounts], {kUnknown}, "one per graph");
    Require(in[kEvents][0] < kMaxInt32 && in[kNodeCounts][0] < kMaxInt32, "a batch may have at most ",
            kMaxInt32 - 1, " events and graphs");
    Expect("history", in[kHistory], {}, "a scalar");
    Expect("radius", in[kRadius], {}, "a scalar");
    Expect("scale", in[kScale], {3}, "for x, y and t");
    return {{kUnknown, 2}, {kUnknown, 3}};
  }

  // Within these limits, no squared distance overflows or is subnormal.
  static double Length(const char* name, double value) {
    Require(value >= 1e-37 && value <= 1e37, name, " must be from 1e-37 to 1e+37, got ", value);
    return value;
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    const Tensor& rows = call.Input(kEvents);
    const search::Events events{call.In<int64_t>(kEvents), rows.dim_size(0), rows.dim_size(1)};
    const int64_t history = *call.In<int32_t>(kHistory);
    Require(history >= 0 && history <= events.size, "history must be from 0 to the ", events.size,
            " events, got ", history);
    search::EventRule rule{k, Length("radius", *call.In<double>(kRadius)), {}};
    for (int axis = 0; axis < 3; ++axis) rule.scale[axis] = Length("scale", call.In<double>(kScale)[axis]);
    const graph::Indices counts{nullptr, call.In<int64_t>(kNodeCounts), call.Input(kNodeCounts).dim_size(0)};
    search::BuildEventGraph<Device, T>(device, events, counts, history, rule, [&](int64_t edges) {
      call.Allocate(0, {edges, 2}), call.Allocate(1, {edges, 3});
      return search::EventEdges<T>{call.Out<graph::Pair>(0), call.Out<T>(1)};
    });
  }
};

}  // namespace

// SavedModels hold this name and signature. Only attributes with defaults may be added to them.
// clang-format off
// The first `history` events are only sources, and the targets are numbered from the next.
REGISTER_OP("TfSplineEventGraph")
    .Input("events: int64").Input("node_counts: int64").Input("history: int32")
    .Input("radius: double").Input("scale: double").Attr("k: int >= 1").Attr("T: {float, double}")
    .Output("edges: int32").Output("pseudo: T")
    .SetShapeFn(ShapeFunction<EventGraphOp>)
    .Doc("Edges to each event from the `k` nearest earlier ones within `radius`, and their pseudo-coordinates.");
TFS_REGISTER_KERNELS("TfSplineEventGraph", EventGraphOp,
                     .HostMemory("history").HostMemory("radius").HostMemory("scale"));
// clang-format on

}  // namespace tf_spline::ops
