#include "tools/quantize/deviation.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace lissom::tools::quantize {
namespace {

using runtime::Object;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<float> floats_of(const Tensor& tensor) {
  std::vector<float> floats(tensor.count());
  if (tensor.dtype() == DType::F32 && !floats.empty()) {
    std::memcpy(floats.data(), tensor.data(), tensor.bytes());
    return floats;
  }
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = static_cast<float>(tensor.get_float(i));
  return floats;
}

double energy(const std::vector<float>& floats) {
  double sum = 0;
  for (const double value : floats) sum += std::isfinite(value) ? value * value : 0;
  return sum;
}

}  // namespace

void Deviation::add(const Object& actual, const Object& expected) {
  if (actual.kind != expected.kind || actual.items.size() != expected.items.size()) {
    wrong_ = kInfinity;
    return;
  }
  for (size_t i = 0; i < actual.items.size(); ++i) add(actual.items[i], expected.items[i]);
  if (expected.kind != Object::Kind::Tensor) return;
  if (!is_float(expected.tensor.dtype())) return add_others(actual, expected);
  add_floats(actual.tensor, expected.tensor);
}

void Deviation::add_floats(const Tensor& actual, const Tensor& expected) {
  has_floats_ = true;
  const std::vector<float> got = floats_of(actual);
  const std::vector<float> wanted = floats_of(expected);
  all_ += energy(wanted);
  if (actual.shape() != expected.shape()) {
    wrong_ += std::max(energy(got), energy(wanted));
    return;
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double difference = static_cast<double>(got[i]) - wanted[i];
    wrong_ += std::isnan(difference) ? kInfinity : difference * difference;
  }
  if (expected.shape().size() != 2 || expected.shape()[1] < 2) return;
  const int64_t width = expected.shape()[1];
  for (int64_t start = 0; start < expected.count(); start += width) {
    const auto peak = [&](const std::vector<float>& floats) {
      return std::max_element(floats.begin() + start, floats.begin() + start + width) -
             floats.begin();
    };
    ++rows_;
    if (peak(got) == peak(wanted)) ++agreeing_rows_;
  }
}

void Deviation::add_others(const Object& actual, const Object& expected) {
  const int64_t count = std::max(actual.tensor.count(), expected.tensor.count());
  const bool has_strings = expected.tensor.dtype() == DType::String;
  const auto is_equal = [&](int64_t i) {
    return has_strings ? actual.strings[i] == expected.strings[i]
                       : actual.tensor.get_int(i) == expected.tensor.get_int(i);
  };
  const bool has_same_shape = actual.tensor.shape() == expected.tensor.shape();
  all_ += static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) wrong_ += has_same_shape && is_equal(i) ? 0 : 1;
}

double Deviation::error() const {
  if (wrong_ == 0) return 0;
  if (all_ == 0) return kInfinity;
  return has_floats_ ? std::sqrt(wrong_ / all_) : wrong_ / all_;
}

std::optional<double> Deviation::agreement() const {
  if (rows_ == 0) return std::nullopt;
  return static_cast<double>(agreeing_rows_) / static_cast<double>(rows_);
}

}  // namespace lissom::tools::quantize
