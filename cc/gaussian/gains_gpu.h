// Dynamic scaling, like loss scaling, which keeps float16 intermediates from underflow and overflow.
//
// A pass rounds to the features' type between its steps: the weights, and the fields after each axis. Float16
// loses precision below 6e-5, which a small gradient soon reaches once it is smoothed. So a pass multiplies
// its input and its weights by *gains*, powers of two that scale the largest possible intermediate to 2^15,
// and divides its result by them in float. The gains stay on the device, so the stream is not synchronised.
// Other types have at least the range of float, and need none.
#pragma once

#include "cc/gaussian/bank.h"
#include "cc/runtime/packet_gpu.h"
#include "cc/runtime/weights.h"

namespace tf_spline::gaussian {
inline namespace TFS_TARGET {

constexpr int kMaxExponent = 15;      // 2^16 overflows float16
constexpr int kMaxGainExponent = 60;  // the product of two gains fits a float

// A number in device memory, by default 1.
template <typename T>
struct DeviceScalar {
  const float* value = nullptr;

  __device__ float Get() const { return std::is_same_v<T, Half> && value ? *value : 1; }
};

template <typename T, int kCount>
__device__ Packet<T, kCount> Scaled(Packet<T, kCount> values, float factor) {
  TFS_UNROLL for (auto& value : values.value) value *= factor;
  return values;
}

// The largest power of two that keeps a magnitude below 2^top. It is given as a float's bits, or -1 for 0.
__device__ inline float GainFor(int64_t magnitude, int top) {
  constexpr int kMantissaBits = 23, kBias = 127;
  const int bound = (magnitude >> kMantissaBits) - kBias + 1;  // the magnitude is below 2^bound
  const int exponent = Max(-kMaxGainExponent, Min(top - bound, +kMaxGainExponent));
  return __int_as_float((exponent + kBias) << kMantissaBits);
}

// Updates maximum kWhich with the finite magnitudes of `count` values. Non-negative floats compare like their
// bits as integers.
template <int kWhich, typename T>
void UpdateMagnitudes(MaxReduction<2>& largest, const T* values, int64_t count) {
  largest.Over(
      CeilDiv(count, kPacket<T>), TFS_LAMBDA(int64_t i, Maxima<2>& maxima) {
        Packet<T> packet;
        packet.AddFrom(values + i * kPacket<T>, count - i * kPacket<T>);
        float magnitude = 0;
        for (const float value : packet.value) {
          if (isfinite(value)) magnitude = fmaxf(magnitude, fabsf(value));
        }
        maxima.Update(kWhich, __float_as_int(magnitude));
      });
}

// A bound on how far filtering can raise the largest magnitude, after any axis and in either direction.
template <typename T>
double FilterGrowth(const Bank<T>& bank) {
  const auto norm = [](const Line<T>& line, int order) {
    double sum = 0;
    for (int j = -line.radius; j <= line.radius; ++j) sum += std::abs(line.Tap(order, j));
    return std::max(sum, 1.0);
  };
  double largest = 1;
  for (const Scale<T>& scale : bank.scales) {
    double sum = 0;
    for (int nz = 0; nz < bank.terms.Orders(kZ, 0); ++nz) {
      for (int ny = 0; ny < bank.terms.Orders(kY, nz); ++ny) {
        for (int nx = 0; nx < bank.terms.Orders(kX, nz + ny); ++nx) {
          sum += norm(scale.lines[kZ], nz) * norm(scale.lines[kY], ny) * norm(scale.lines[kX], nx);
        }
      }
    }
    largest = std::max(largest, sum);
  }
  return largest;
}

template <typename T>
struct Gains {
  DeviceScalar<T> input, weights, undo_input, undo_both;
  Array<float> storage;
};

// `growth` bounds the intermediates, as a multiple of the largest of the `count` values of `in`.
template <typename T>
Gains<T> GainsFor(const Gpu&, const T* /* in */, int64_t /* count */, Weights<Full<T>>, double /* growth */) {
  return {};
}

inline Gains<Half> GainsFor(const Gpu& device, const Half* in, int64_t count, Weights<float> weights,
                            double growth) {
  MaxReduction<2> largest(device);
  UpdateMagnitudes<0>(largest, in, count);
  UpdateMagnitudes<1>(largest, weights.data, weights.data ? weights.Size() : 0);
  const Maxima<2>* const magnitudes = largest.OnDevice();
  const int input_top = kMaxExponent - std::ceil(std::log2(growth));
  const Array<float> storage = device.Allocate<float>(4);
  float *const input = &storage[0], *const of_weights = &storage[1];
  float *const undo_input = &storage[2], *const undo_both = &storage[3];
  ForEach(
      device, 1, TFS_LAMBDA(int64_t) {
        *input = GainFor(magnitudes->value[0], input_top);
        *of_weights = GainFor(magnitudes->value[1], kMaxExponent);
        *undo_input = 1 / *input, *undo_both = *undo_input / *of_weights;
      });
  return {{input}, {of_weights}, {undo_input}, {undo_both}, storage};
}

}  // namespace TFS_TARGET
}  // namespace tf_spline::gaussian
