// The Gaussian-derivative ops: their signatures, shape checks and calls into cc/gaussian.
#include "cc/gaussian/conv.h"
#include "cc/ops/binding.h"

namespace tf_spline::ops {
namespace {

using gaussian::Axis;
using gaussian::Padding;

constexpr double kMinSampledSigma = 0.75 - 1e-6;  // with room for a learned scale's rounding

// What all these ops share: the inputs `x` and `sigma`, and the attributes of the bank.
struct BankOp : TakesHalfPrecision {
  enum { kX, kSigma, kKernel };
  std::vector<int64_t> strides, radius;
  int64_t rank, scales, order, slope_axis;
  Padding padding;
  bool discrete, smooth_every_scale;

  explicit BankOp(const Attributes& attributes)
      : strides(attributes.Get<std::vector<int64_t>>("strides")),
        radius(attributes.Get<std::vector<int64_t>>("radius")),
        rank(strides.size()),
        order(attributes.Get<int64_t>("order")),
        slope_axis(attributes.Get<int64_t>("slope_axis")),
        discrete(attributes.Get<std::string>("discretization") == "discrete"),
        smooth_every_scale(attributes.Get<bool>("smooth_every_scale")) {
    Require(rank >= 1 && rank <= 3, "strides must have one value for each of 1 to 3 axes, got ", rank);
    Require(!radius.empty() && radius.size() % rank == 0, "radius must have one value per scale and axis");
    Require(order >= 0 && order <= gaussian::kMaxOrder, "order must be from 0 to ", gaussian::kMaxOrder,
            ", got ", order);
    Require(slope_axis >= -1 && slope_axis < rank, "slope_axis must be -1 or an axis, got ", slope_axis);
    for (const int64_t s : strides) {
      Require(s >= 1 && s <= kMaxInt32, "strides must be positive and at most ", kMaxInt32, ", got ", s);
    }
    for (const int64_t r : radius) {
      Require(r >= 0 && r <= gaussian::kMaxRadius, "radius must be from 0 to ", gaussian::kMaxRadius,
              ", got ", r);
    }
    scales = radius.size() / rank;
    const auto name = attributes.Get<std::string>("padding");
    padding = name == "same" ? Padding::kSame : name == "valid" ? Padding::kValid : Padding::kFull;
  }

  int64_t AllTerms() const {
    return scales * gaussian::Terms(rank, order).count - (smooth_every_scale ? 0 : scales - 1);
  }

  Axis AxisOf(int axis, int64_t size) const {
    int64_t largest = 0;
    for (int64_t s = 0; s < scales; ++s) largest = std::max(largest, radius[s * rank + axis]);
    Require(padding != Padding::kValid || size > 2 * largest,
            "padding \"valid\" leaves an empty output: axis ", axis + 1, " has length ", size,
            ", less than the filters' support of ", 2 * largest + 1);
    return Axis::Of(size, strides[axis], largest, padding);
  }

  // The output's shape, but with the channels of x.
  Shape FilteredShape(const Inputs& in) const {
    Shape shape = in[kX];
    if (!shape.ranked) shape.ranked = true, shape.sizes.assign(rank + 2, kUnknown);
    Require(shape.Rank() == rank + 2, "x must have rank ", rank + 2, " (batch, ", rank,
            " spatial axes, channels), got shape ", shape);
    Expect("sigma", in[kSigma], {scales, rank}, "scales, axes");
    for (int axis = 0; axis < rank; ++axis) {
      int64_t& size = shape.sizes[axis + 1];
      if (size != kUnknown) size = AxisOf(axis, size).coarse;
    }
    return shape;
  }

  template <typename T>
  gaussian::Line<T> LineOf(double sigma, int64_t line_radius, int64_t max_radius, bool slopes) const {
    Require(sigma > 0 && sigma <= gaussian::kMaxRadius, "sigma must be positive and at most ",
            gaussian::kMaxRadius, " voxels, got ", sigma);
    Require(discrete || sigma >= kMinSampledSigma, "sampled derivatives alias at a sigma of ", sigma,
            " voxels, under 0.75: use discretization=\"discrete\"");
    const auto line = (discrete ? gaussian::DiscreteTaps : gaussian::SampledTaps)(sigma, line_radius);
    const std::vector<double>& values = slopes ? line.slopes : line.taps;
    const int kept = std::min(line_radius, max_radius);
    return {kept, {values.begin(), values.begin() + (kept + 1) * gaussian::kTapStride}};
  }

  template <typename T>
  gaussian::Bank<T> BankOf(const Call& call) const {
    const Tensor& x = call.Input(kX);
    const int missing = 3 - rank;
    gaussian::Bank<T> bank{gaussian::Terms(rank, order), x.dim_size(0), {}, {}};
    for (int axis = 0; axis < rank; ++axis) bank.axes[missing + axis] = AxisOf(axis, x.dim_size(axis + 1));
    for (int64_t s = 0; s < scales; ++s) {
      gaussian::Scale<T> scale{{}, s > 0 && !smooth_every_scale, s > 0 ? bank.AllTerms() : 0};
      scale.lines.fill({0, std::vector<Full<T>>(gaussian::kTapStride, 1)});
      for (int axis = 0; axis < rank; ++axis) {
        const int64_t i = s * rank + axis;
        scale.lines[missing + axis] =
            LineOf<T>(call.In<double>(kSigma)[i], radius[i], bank.axes[missing + axis].MaxUsefulRadius(),
                      axis == slope_axis);
      }
      if (bank.TermsOf(scale) > 0) bank.scales.push_back(scale);
    }
    return bank;
  }

  int64_t Channels(const Call& call) const { return call.Input(kX).dim_size(rank + 1); }
};

struct BasisOp : BankOp {
  using BankOp::BankOp;

  Shapes OutputShapes(const Inputs& in) const {
    Shape out = FilteredShape(in);
    if (out[-1] != kUnknown) out.sizes.back() = CheckedSize({AllTerms(), out[-1]});
    return {out};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    gaussian::Conv<Device, T>::Basis(device, BankOf<T>(call), call.In<T>(kX), Channels(call), call.Out<T>(0));
  }
};

struct BasisGradOp : BasisOp {
  static constexpr int kOutGrad = 2;
  using BasisOp::BasisOp;

  Shapes OutputShapes(const Inputs& in) const {
    Expect("out_grad", in[kOutGrad], BasisOp::OutputShapes(in)[0], "that of the output");
    return {in[kX]};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    gaussian::Conv<Device, T>::BasisAdjoint(device, BankOf<T>(call), call.In<T>(kOutGrad), Channels(call),
                                            call.Out<T>(0));
  }
};

struct ConvOp : BankOp {
  using BankOp::BankOp;

  Shapes OutputShapes(const Inputs& in) const {
    Shape out = FilteredShape(in);
    Expect("kernel", in[kKernel], {AllTerms(), out[-1], kUnknown}, "terms, channels of x, output channels");
    out.sizes.back() = in[kKernel][2];
    return {out};
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    gaussian::Conv<Device, T>::Forward(device, BankOf<T>(call), call.In<T>(kX),
                                       WeightsOf<Full<T>>(call.Input(kKernel)), call.Out<T>(0));
  }
};

struct ConvGradOp : ConvOp {
  static constexpr int kOutGrad = 3;
  NeededGradients needed;

  explicit ConvGradOp(const Attributes& attributes) : ConvOp(attributes), needed(attributes) {}

  Shapes OutputShapes(const Inputs& in) const {
    Expect("out_grad", in[kOutGrad], ConvOp::OutputShapes(in)[0], "that of the output");
    return needed.Of({in[kX], in[kKernel]});
  }

  template <typename T, typename Device>
  void Run(const Device& device, const Call& call) const {
    gaussian::Conv<Device, T>::Backward(device, BankOf<T>(call), call.In<T>(kX),
                                        WeightsOf<Full<T>>(call.Input(kKernel)), call.In<T>(kOutGrad),
                                        {call.Out<T>(0), call.Out<Full<T>>(1)});
  }
};

}  // namespace

// SavedModels hold these names and signatures. Only attributes with defaults may be added to them.
// `sigma` and `radius` are in voxels, per scale and axis. With a `slope_axis`, the taps along that axis are
// replaced by their derivatives in sigma.
// clang-format off
#define BANK_SIGNATURE \
    Input("x: T").Input("sigma: double").Attr("order: int").Attr("radius: list(int)").Attr("strides: list(int)") \
    .Attr("padding: {'same', 'valid', 'full'}").Attr("discretization: {'sampled', 'discrete'}") \
    .Attr("smooth_every_scale: bool").Attr("slope_axis: int = -1").Attr(TFS_FEATURE_TYPE)

REGISTER_OP("TfSplineGaussianBasis")
    .BANK_SIGNATURE
    .Output("out: T")
    .SetShapeFn(ShapeFunction<BasisOp>)
    .Doc("Gaussian derivatives of each channel. Output channel m * C + c is term m of input channel c.");
TFS_REGISTER_KERNELS("TfSplineGaussianBasis", BasisOp, .HostMemory("sigma"));

REGISTER_OP("TfSplineGaussianBasisGrad")
    .BANK_SIGNATURE.Input("out_grad: T")
    .Output("x_grad: T")
    .SetShapeFn(ShapeFunction<BasisGradOp>)
    .Doc("The gradient of TfSplineGaussianBasis for x.");
TFS_REGISTER_KERNELS("TfSplineGaussianBasisGrad", BasisGradOp, .HostMemory("sigma"));

REGISTER_OP("TfSplineStructuredConv")
    .BANK_SIGNATURE.Input("kernel: Tfull").Attr(TFS_FULL_TYPE)
    .Output("out: T")
    .SetShapeFn(ShapeFunction<ConvOp>)
    .Doc("The sum over terms m of (term m of x) @ kernel[m], without holding all the terms.");
TFS_REGISTER_KERNELS("TfSplineStructuredConv", ConvOp, .HostMemory("sigma"));

REGISTER_OP("TfSplineStructuredConvGrad")
    .BANK_SIGNATURE.Input("kernel: Tfull").Attr(TFS_FULL_TYPE).Input("out_grad: T").Attr("needed: list(bool)")
    .Output("x_grad: T").Output("kernel_grad: Tfull")
    .SetShapeFn(ShapeFunction<ConvGradOp>)
    .Doc("The gradients of TfSplineStructuredConv for x and kernel. Those not `needed` are empty.");
TFS_REGISTER_KERNELS("TfSplineStructuredConvGrad", ConvGradOp, .HostMemory("sigma"));
// clang-format on

}  // namespace tf_spline::ops
