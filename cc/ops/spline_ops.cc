// The spline ops: their signatures, shape checks and calls into cc/spline.
#include "cc/ops/binding.h"
#include "cc/ops/plan_handle.h"
#include "cc/spline/conv.h"
#include "cc/spline/weighting.h"

namespace tf_spline::ops {
namespace {

using spline::Aggregation;
using spline::Features;

// [rows, channels] or [signals, rows, channels]
template <typename T>
Features<T> FeaturesOf(const Tensor& tensor) {
  const int rank = tensor.dims();
  return {static_cast<T*>(tensor.data()), rank == 3 ? tensor.dim_size(0) : 1, tensor.dim_size(rank - 2),
          tensor.dim_size(rank - 1)};
}

struct GridOp {
  spline::Grid grid;

  explicit GridOp(const Attributes& attributes)
      : grid(attributes.Get<std::vector<int64_t>>("kernel_size"),
             attributes.Get<std::vector<bool>>("is_open_spline"), attributes.Get<int64_t>("degree")) {}

  void CheckPseudo(const Shape& pseudo, int64_t edges = kUnknown) const {
    Expect("pseudo", pseudo, {edges, grid.dimensions}, "a row per edge, a column per kernel dimension");
    spline::CheckTapCount(pseudo[0], grid.taps);
  }

  void CheckGraph(const Shape& edges, const Shape& pseudo) const {
    Require(edges.Fits({kUnknown, 2}), "edges must have shape [E, 2], with rows (source, target), got ",
            edges, edges[0] == 2 && edges.Rank() == 2 ? ": transpose an edge index of shape [2, E]" : "");
    CheckPseudo(pseudo, edges[0]);
  }

  template <typename T, typename Device>
  spline::Pseudo<T> CheckedPseudo(const Device& device, const Call& call) const {
    const spline::Pseudo<T> pseudo{call.In<T>(0), call.Input(0).dim_size(0), grid};
    spline::Basis<Device, T>::Check(device, pseudo);
    return pseudo;
  }
};

struct BasisOp : GridOp {
  using GridOp::GridOp;

  Shapes OutputShapes(const Inputs& in) const {
    CheckPseudo(in[0]);
    return Shapes(2, {in[0][0], grid.taps});
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    spline::Basis<Device, T>::Expand(device, CheckedPseudo<T>(device, call), call.Out<T>(0),
                                     call.Out<int32_t>(1));
  }
};

struct BasisGradOp : GridOp {
  using GridOp::GridOp;

  Shapes OutputShapes(const Inputs& in) const {
    CheckPseudo(in[0]);
    Expect("basis_grad", in[1], {in[0][0], grid.taps}, "that of basis");
    return {in[0]};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    spline::Basis<Device, T>::Gradient(device, CheckedPseudo<T>(device, call), call.In<T>(1), call.Out<T>(0));
  }
};

struct WeightingOp : TakesHalfPrecision {
  enum { kX, kWeight, kBasis, kWeightIndex, kOutGrad };

  explicit WeightingOp(const Attributes&) {}

  Shapes OutputShapes(const Inputs& in) const {
    Expect("x", in[kX], {kUnknown, kUnknown}, "edges, input channels");
    Expect("weight", in[kWeight], {kUnknown, in[kX][1], kUnknown}, "weights, channels of x, output channels");
    Expect("basis", in[kBasis], {in[kX][0], kUnknown}, "rows of x, taps");
    Expect("weight_index", in[kWeightIndex], in[kBasis], "that of basis");
    Require(in[kWeight][0] <= spline::kMaxWeights, "weight may hold at most ", spline::kMaxWeights,
            " matrices, got ", in[kWeight][0]);
    if (in[kBasis][1] != kUnknown) spline::CheckTapCount(in[kBasis][0], in[kBasis][1]);
    return {{in[kX][0], in[kWeight][2]}};
  }

  template <typename T, typename Device>
  static spline::WeightingInputs<T> Read(const Device& device, const Call& call) {
    const auto x = FeaturesOf<const T>(call.Input(kX));
    const auto weights = WeightsOf<Full<T>>(call.Input(kWeight));
    const int64_t per_edge = call.Input(kBasis).dim_size(1);
    return {x, weights, per_edge, call.In<Full<T>>(kBasis),
            call.WithIndices(kWeightIndex, [&](const auto* index) {
              return spline::CheckedWeightIndex(device, index, x.rows, per_edge, weights.count);
            })};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    spline::Weighting<Device, T>::Forward(device, Read<T>(device, call), FeaturesOf<T>(call.Output(0)));
  }
};

struct WeightingGradOp : WeightingOp {
  NeededGradients needed;

  explicit WeightingGradOp(const Attributes& attributes) : WeightingOp(attributes), needed(attributes) {}

  Shapes OutputShapes(const Inputs& in) const {
    Expect("out_grad", in[kOutGrad], WeightingOp::OutputShapes(in)[0], "that of the output");
    return needed.Of({in[kX], in[kWeight], in[kBasis]});
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    spline::Weighting<Device, T>::Backward(device, Read<T>(device, call),
                                           FeaturesOf<const T>(call.Input(kOutGrad)),
                                           {call.Out<T>(0), call.Out<Full<T>>(1)}, call.Out<Full<T>>(2));
  }
};

struct PlanOp : GridOp {
  using GridOp::GridOp;

  Shapes OutputShapes(const Inputs& in) const {
    CheckGraph(in[0], in[1]);
    return {Shape{}};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    *call.Out<tensorflow::Variant>(0) = PlanHandle::Make<T>(device, call, 0, 1, grid);
  }
};

struct ConvOp : GridOp, TakesHalfPrecision {
  enum { kX, kWeight, kEdges, kPseudo, kNumTargets, kPlan, kWinners, kOutGrad };
  Aggregation aggregation;

  explicit ConvOp(const Attributes& attributes) : GridOp(attributes) {
    const auto name = attributes.Get<std::string>("aggregation");
    aggregation = name == "sum" ? Aggregation::kSum : name == "mean" ? Aggregation::kMean : Aggregation::kMax;
  }

  Shapes OutputShapes(const Inputs& in) const {
    Shape out = in[kX];
    Require(!out.ranked || out.Rank() == 2 || out.Rank() == 3,
            "x must have shape [nodes, channels] or [signals, nodes, channels], got ", out);
    Require(out[-2] < kMaxInt32, "x may have at most ", kMaxInt32 - 1, " nodes, got ", out[-2]);
    CheckGraph(in[kEdges], in[kPseudo]);
    Expect("weight", in[kWeight], {grid.weights, out[-1], kUnknown},
           "product of kernel_size, channels of x, output channels");
    Expect("plan", in[kPlan], {}, "a scalar");
    const int64_t targets = in.count(kNumTargets, "num_targets");
    if (out.ranked) out.sizes.rbegin()[1] = targets, out.sizes.back() = in[kWeight][2];
    return {out, aggregation == Aggregation::kMax ? out : Shape{0}};
  }

  void CheckGradientInputs(const Inputs& in) const {
    const Shapes forward = OutputShapes(in);
    Expect("out_grad", in[kOutGrad], forward[0], "that of the output");
    Expect("winners", in[kWinners], forward[1], "as the convolution returned it");
  }

  template <typename T, typename Device, typename Body>
  void WithInputs(const Device& device, const Call& call, Body body) const {
    const auto* given = call.In<tensorflow::Variant>(kPlan)->get<PlanHandle>();
    const PlanHandle handle = given && given->Matches<Full<T>>(call, kEdges, kPseudo, grid)
                                  ? *given
                                  : PlanHandle::Make<Full<T>>(device, call, kEdges, kPseudo, grid);
    body(spline::ConvInputs<T>{handle.Get<Full<T>>(), aggregation, FeaturesOf<const T>(call.Input(kX)),
                               WeightsOf<Full<T>>(call.Input(kWeight))});
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    WithInputs<T>(device, call, [&](const auto& conv) {
      spline::Conv<Device, T>::Forward(device, conv, FeaturesOf<T>(call.Output(0)), call.Out<int32_t>(1));
    });
  }
};

struct ConvGradOp : ConvOp {
  NeededGradients needed;

  explicit ConvGradOp(const Attributes& attributes) : ConvOp(attributes), needed(attributes) {}

  Shapes OutputShapes(const Inputs& in) const {
    CheckGradientInputs(in);
    return needed.Of({in[kX], in[kWeight]});
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    WithInputs<T>(device, call, [&](const auto& conv) {
      spline::Conv<Device, T>::Backward(device, conv, FeaturesOf<const T>(call.Input(kOutGrad)),
                                        call.In<int32_t>(kWinners), {call.Out<T>(0), call.Out<Full<T>>(1)});
    });
  }
};

struct ConvPseudoGradOp : ConvOp {
  using ConvOp::ConvOp;

  Shapes OutputShapes(const Inputs& in) const {
    CheckGradientInputs(in);
    return {in[kPseudo]};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    WithInputs<T>(device, call, [&](const auto& conv) {
      spline::Conv<Device, T>::PseudoGradient(device, conv, FeaturesOf<const T>(call.Input(kOutGrad)),
                                              call.In<int32_t>(kWinners), call.Out<Full<T>>(0));
    });
  }
};

}  // namespace

// SavedModels hold these names and signatures. Only attributes with defaults may be added to them.
// clang-format off
#define GRID_ATTRS \
    Attr("kernel_size: list(int)").Attr("is_open_spline: list(bool)").Attr("degree: int")
#define WEIGHTING_SIGNATURE \
    Input("x: T").Input("weight: Tfull").Input("basis: Tfull").Input("weight_index: Tindex") \
    .Attr(TFS_FEATURE_TYPE).Attr(TFS_FULL_TYPE).Attr("Tindex: {int32, int64}")
#define CONV_SIGNATURE \
    Input("x: T").Input("weight: Tfull").Input("edges: Tindex").Input("pseudo: Tfull") \
    .Input("num_targets: Tcount").Input("plan: variant").GRID_ATTRS.Attr("aggregation: {'sum', 'mean', 'max'}") \
    .Attr(TFS_FEATURE_TYPE).Attr(TFS_FULL_TYPE).Attr("Tindex: {int32, int64}").Attr("Tcount: {int32, int64}")
#define CONV_HOST_MEMORY .HostMemory("num_targets")

REGISTER_OP("TfSplineBasis")
    .Input("pseudo: T").GRID_ATTRS.Attr("T: {float, double}")
    .Output("basis: T").Output("weight_index: int32")
    .SetShapeFn(ShapeFunction<BasisOp>)
    .Doc("The B-spline products and weight indices of each edge's taps.");
TFS_REGISTER_KERNELS("TfSplineBasis", BasisOp);

REGISTER_OP("TfSplineBasisGrad")
    .Input("pseudo: T").Input("basis_grad: T").GRID_ATTRS.Attr("T: {float, double}")
    .Output("pseudo_grad: T")
    .SetShapeFn(ShapeFunction<BasisGradOp>)
    .Doc("The gradient of TfSplineBasis.");
TFS_REGISTER_KERNELS("TfSplineBasisGrad", BasisGradOp);

REGISTER_OP("TfSplineWeighting")
    .WEIGHTING_SIGNATURE
    .Output("out: T")
    .SetShapeFn(ShapeFunction<WeightingOp>)
    .Doc("out[e] = sum over s of basis[e, s] * (x[e] @ weight[weight_index[e, s]]).");
TFS_REGISTER_KERNELS("TfSplineWeighting", WeightingOp);

REGISTER_OP("TfSplineWeightingGrad")
    .WEIGHTING_SIGNATURE.Input("out_grad: T").Attr("needed: list(bool)")
    .Output("x_grad: T").Output("weight_grad: Tfull").Output("basis_grad: Tfull")
    .SetShapeFn(ShapeFunction<WeightingGradOp>)
    .Doc("The gradients of TfSplineWeighting. Those not `needed` are empty.");
TFS_REGISTER_KERNELS("TfSplineWeightingGrad", WeightingGradOp);

REGISTER_OP("TfSplinePlan")
    .Input("edges: Tindex").Input("pseudo: T").GRID_ATTRS.Attr("T: {float, double}").Attr("Tindex: {int32, int64}")
    .Output("plan: variant")
    .SetShapeFn(ShapeFunction<PlanOp>)
    .Doc("Checks a graph, and holds the sorting that the convolutions on it share.");
// The plan is not declared HostMemory. Given such an output, eager execution copies int32 inputs to the GPU and
// then reads them as host memory.
TFS_REGISTER_KERNELS("TfSplinePlan", PlanOp);

REGISTER_OP("TfSplineConv")
    .CONV_SIGNATURE
    .Output("out: T").Output("winners: int32")
    .SetShapeFn(ShapeFunction<ConvOp>)
    .Doc("Aggregates each target's messages. For max, `winners` holds the edge behind each value.");
TFS_REGISTER_KERNELS("TfSplineConv", ConvOp, CONV_HOST_MEMORY);

REGISTER_OP("TfSplineConvGrad")
    .CONV_SIGNATURE.Input("winners: int32").Input("out_grad: T").Attr("needed: list(bool)")
    .Output("x_grad: T").Output("weight_grad: Tfull")
    .SetShapeFn(ShapeFunction<ConvGradOp>)
    .Doc("The gradients of TfSplineConv for x and weight. Those not `needed` are empty.");
TFS_REGISTER_KERNELS("TfSplineConvGrad", ConvGradOp, CONV_HOST_MEMORY);

REGISTER_OP("TfSplineConvPseudoGrad")
    .CONV_SIGNATURE.Input("winners: int32").Input("out_grad: T")
    .Output("pseudo_grad: Tfull")
    .SetShapeFn(ShapeFunction<ConvPseudoGradOp>)
    .Doc("The gradient of TfSplineConv for pseudo: an op of its own, so that graphs prune it when unused.");
TFS_REGISTER_KERNELS("TfSplineConvPseudoGrad", ConvPseudoGradOp, CONV_HOST_MEMORY);
// clang-format on

}  // namespace tf_spline::ops
