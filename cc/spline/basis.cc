// The B-spline basis of each edge, as a tensor product over the dimensions (see grid.h), and its gradient by
// the product rule. The CPU takes an edge per call and shares partial products; the GPU has a thread per tap.
#include "cc/spline/basis.h"

#include "cc/runtime/target.h"

namespace tf_spline::spline {
inline namespace TFS_TARGET {

template <int kDegree, typename T>
void ExpandEach(const Device& device, Pseudo<T> pseudo, T* basis, int32_t* weight_index) {
  const int taps = pseudo.grid.taps;
  if constexpr (kOnGpu) {
    ForEach(
        device, pseudo.edges, taps, TFS_LAMBDA(int64_t e, int64_t s) {
          ExpandTap<kDegree>(pseudo.grid, pseudo.Of(e), s, basis[e * taps + s], weight_index[e * taps + s]);
        });
  } else {
    ForEach(
        device, pseudo.edges,
        TFS_LAMBDA(int64_t e) {
          ExpandTaps<kDegree, 1>(pseudo.grid, pseudo.Of(e), basis + e * taps, weight_index + e * taps);
        },
        4 * taps);
  }
}

template <int kDegree, typename T>
void DifferentiateEach(const Device& device, Pseudo<T> pseudo, const T* basis_grad, T* pseudo_grad) {
  ForEach(
      device, pseudo.edges,
      TFS_LAMBDA(int64_t e) {
        const Grid& grid = pseudo.grid;
        T value[kMaxDimensions][kDegree + 1], slope[kMaxDimensions][kDegree + 1], sum[kMaxDimensions];
        for (int d = 0; d < grid.dimensions; ++d) {
          T fraction;
          grid.Locate(d, pseudo.values[e * grid.dimensions + d], fraction);
          BasisValues<kDegree>(fraction, value[d]);
          BasisDerivatives<kDegree>(fraction, slope[d]);
          sum[d] = 0;
        }
        for (int s = 0; s < grid.taps; ++s) {
          // The product rule, from the factors before and after each dimension.
          T before[kMaxDimensions], product = basis_grad[e * grid.taps + s];
          int piece[kMaxDimensions];
          for (int d = 0, rest = s; d < grid.dimensions; ++d, rest /= kDegree + 1) {
            piece[d] = rest % (kDegree + 1), before[d] = product;
            product *= value[d][piece[d]];
          }
          T after = 1;
          for (int d = grid.dimensions - 1; d >= 0; --d) {
            sum[d] += before[d] * slope[d][piece[d]] * after;
            after *= value[d][piece[d]];
          }
        }
        for (int d = 0; d < grid.dimensions; ++d)
          pseudo_grad[e * grid.dimensions + d] = sum[d] * grid.Cells(d);
      },
      8 * pseudo.grid.taps);
}

}  // namespace TFS_TARGET

template <typename Device, typename T>
void Basis<Device, T>::Check(const Device& device, const Pseudo<T>& pseudo) {
  const int dimensions = pseudo.grid.dimensions;
  const int64_t e = FindFirst(device, pseudo.edges, TFS_LAMBDA(int64_t i) { return !pseudo.IsValid(i); });
  for (int d = 0; e >= 0 && d < dimensions; ++d) {
    const T u = Fetch(device, pseudo.values + e * dimensions + d);
    Require(pseudo.grid.IsValid(d, u), "pseudo of edge ", e, " is ", u, " in dimension ", d, ", but must ",
            pseudo.grid.open[d] ? "lie in the range [0, 1]" : "be finite");
  }
}

template <typename Device, typename T>
void Basis<Device, T>::Expand(const Device& device, const Pseudo<T>& pseudo, T* basis,
                              int32_t* weight_index) {
  WithDegree(pseudo.grid,
             [&](auto degree) { ExpandEach<decltype(degree)::value>(device, pseudo, basis, weight_index); });
}

template <typename Device, typename T>
void Basis<Device, T>::Gradient(const Device& device, const Pseudo<T>& pseudo, const T* basis_grad,
                                T* pseudo_grad) {
  WithDegree(pseudo.grid, [&](auto degree) {
    DifferentiateEach<decltype(degree)::value>(device, pseudo, basis_grad, pseudo_grad);
  });
}

template struct Basis<Device, float>;
template struct Basis<Device, double>;

}  // namespace tf_spline::spline
