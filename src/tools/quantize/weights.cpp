#include "tools/quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace lissom::tools::quantize {
namespace {

// The product of two such scales is still far from the denormals, which kernels take for zero.
constexpr float kLeastScale = 0x1p-50F;

// ONNX Runtime turns a bias into an i32, in steps of the product of the two scales. Where a channel
// has nearly no weights, that must not overflow.
float least_scale(const Layer& layer, int64_t channel, int64_t channels, float input_scale) {
  if (!layer.bias || layer.bias->count() != channels || input_scale == 0) return kLeastScale;
  const double least = std::abs(layer.bias->get_float(channel)) / input_scale * 0x1p-30;
  return std::isfinite(least) ? std::max(static_cast<float>(least), kLeastScale) : kLeastScale;
}

}  // namespace

CodedWeights code_weights(const Layer& layer, float input_scale) {
  const Tensor dense = layer.weights.dense();
  std::vector<float> reals(dense.count());  // The file's bytes need not be aligned.
  std::memcpy(reals.data(), dense.data(), dense.bytes());
  const int64_t channels = layer.axis ? dense.shape()[*layer.axis] : 1;
  const int64_t run = layer.axis ? dense.strides()[*layer.axis] : dense.count();
  const auto for_each_weight = [&](const auto& visit) {
    for (int64_t i = 0; i < std::ssize(reals);) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (const int64_t end = i + run; i < end; ++i) visit(i, channel);
      }
    }
  };

  std::vector<float> scales(channels);
  for_each_weight([&](int64_t i, int64_t channel) {
    if (!std::isfinite(reals[i])) fail("node \"{}\" has the weight {}", layer.name, reals[i]);
    scales[channel] = std::max(scales[channel], std::abs(reals[i]));
  });
  CodedWeights coded = {Tensor(DType::I8, dense.shape()),
                        Tensor(DType::F32, layer.axis ? Tensor::Sizes{channels} : Tensor::Sizes{})};
  for (int64_t channel = 0; channel < channels; ++channel) {
    scales[channel] =
        std::max(scales[channel] / INT8_MAX, least_scale(layer, channel, channels, input_scale));
    coded.scales.set_float(channel, scales[channel]);
  }
  auto* codes = reinterpret_cast<int8_t*>(coded.codes.mutable_data());
  for_each_weight([&](int64_t i, int64_t channel) {
    codes[i] = static_cast<int8_t>(std::lrint(reals[i] / scales[channel]));
  });
  return coded;
}

}  // namespace lissom::tools::quantize
