#include "tools/check/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace lissom::tools {
namespace {

using runtime::Object;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The elements in row-major order. Activations are many, so f32 has a short way.
class Elements {
 public:
  explicit Elements(const Tensor& tensor) : flat_(tensor.dense().view({tensor.count()}, {1})) {}

  double operator[](int64_t index) const {
    if (flat_.dtype() != DType::F32) return flat_.get_float(index);
    float value = 0;
    std::memcpy(&value, flat_.data() + index * sizeof value, sizeof value);
    return value;
  }

 private:
  Tensor flat_;
};

bool holds_strings(const Object& value) { return value.tensor.dtype() == DType::String; }

}  // namespace

double distance(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return kInfinity;
  if (actual == expected) return 0;
  const Elements ours(actual);
  const Elements theirs(expected);
  double error_squares = 0;
  double squares = 0;
  double largest_error = 0;
  double largest = 0;
  for (int64_t i = 0, count = actual.count(); i < count; ++i) {
    const double a = ours[i];
    const double b = theirs[i];
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      return kInfinity;
    }
    error_squares += (a - b) * (a - b);
    squares += b * b;
    largest_error = std::max(largest_error, std::abs(a - b));
    largest = std::max(largest, std::abs(b));
  }
  // Large integers that differ may be one double.
  if (largest_error == 0)
    return is_float(actual.dtype()) ? 0 : std::numeric_limits<double>::epsilon();
  return std::fmax(largest_error / largest, std::sqrt(error_squares / squares));
}

double distance(const Object& actual, const Object& expected) {
  if (actual.kind != expected.kind || actual.items.size() != expected.items.size())
    return kInfinity;
  double worst = 0;
  for (size_t i = 0; i < actual.items.size(); ++i) {
    worst = std::max(worst, distance(actual.items[i], expected.items[i]));
  }
  if (actual.kind != Object::Kind::Tensor) return worst;
  if (!holds_strings(actual) && !holds_strings(expected))
    return distance(actual.tensor, expected.tensor);
  const bool is_same = holds_strings(actual) == holds_strings(expected) &&
                       actual.tensor.shape() == expected.tensor.shape() &&
                       actual.strings == expected.strings;
  return is_same ? 0 : kInfinity;
}

void Extent::add(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return;
  const Elements elements(tensor);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const double value = elements[i];
    has_nan |= std::isnan(value);
    has_infinity |= std::isinf(value);
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  }
}

Extent extent_of(const Object& value) {
  Extent extent;
  if (value.kind == Object::Kind::Tensor) extent.add(value.tensor);
  for (const Object& item : value.items) extent.add(item.tensor);
  return extent;
}

bool is_empty(const Object& value) {
  return value.kind == Object::Kind::Tensor ? value.tensor.count() == 0 : value.items.empty();
}

bool is_constant(const Object& value) {
  const int64_t count = value.tensor.count();
  if (value.kind != Object::Kind::Tensor || count < 2) return false;
  if (holds_strings(value)) return std::ranges::count(value.strings, value.strings[0]) == count;
  const Elements elements(value.tensor);
  for (int64_t i = 1; i < count; ++i) {
    if (elements[i] != elements[0]) return false;
  }
  return true;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  Tensor copy(dtype, tensor.shape());
  if (dtype == tensor.dtype()) {
    copy.copy_from(tensor);
    return copy;
  }
  const Elements elements(tensor);
  for (int64_t i = 0, count = copy.count(); i < count; ++i) copy.set_float(i, elements[i]);
  return copy;
}

Tensor shaken(const Tensor& tensor, double part, std::mt19937& random) {
  if (!is_float(tensor.dtype())) return tensor;
  const Elements elements(tensor);
  Tensor copy(tensor.dtype(), {tensor.count()});
  for (int64_t i = 0, count = copy.count(); i < count; ++i) {
    const double value = elements[i];
    const double factor = random() % 2 == 0 ? 1 + part : 1 - part;
    copy.set_float(i, value == std::trunc(value) ? value : value * factor);
  }
  return copy.view(tensor.shape(), dense_strides(tensor.shape()));
}

}  // namespace lissom::tools
