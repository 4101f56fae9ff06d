#include "graph/quantized_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

namespace lissom::graph {
namespace {

using Sizes = Tensor::Sizes;

// The axes, with the one that is innermost in memory last.
std::vector<size_t> memory_order(const Tensor& tensor) {
  std::vector<size_t> order(tensor.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t axis) {
    return tensor.shape()[axis] == 1 ? INT64_MAX : std::abs(tensor.strides()[axis]);
  });
  return order;
}

Tensor laid_out_as(const Tensor& model, DType dtype) {
  const std::vector<size_t> order = memory_order(model);
  Sizes strides(order.size());
  int64_t count = 1;
  for (size_t i = order.size(); i-- > 0; count *= model.shape()[order[i]]) {
    strides[order[i]] = count;
  }
  return Tensor(dtype, {count}).view(model.shape(), strides);
}

// One line of a tensor's elements, which need not be aligned.
struct Line {
  template <class T>
  T get(int64_t i) const {
    T value;
    std::memcpy(&value, start + i * step, sizeof value);
    return value;
  }
  template <class T>
  void set(int64_t i, T value) const {
    std::memcpy(start + i * step, &value, sizeof value);
  }

  std::byte* start;
  int64_t step;  // In bytes.
};

// Calls visit(lines, i) for each element of the first tensor, in the order of its memory.
template <size_t N, class Visit>
void for_each_element(const std::array<Tensor, N>& tensors, Visit visit) {
  const Sizes& shape = tensors[0].shape();
  if (tensors[0].count() == 0) return;
  std::vector<size_t> outer = memory_order(tensors[0]);
  const auto step_along = [](const Tensor& tensor, size_t axis) {
    return tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis] * size_of(tensor.dtype());
  };
  const int64_t length = outer.empty() ? 1 : shape[outer.back()];
  std::array<Line, N> lines{};
  for (size_t t = 0; t < N; ++t) {
    lines[t] = {tensors[t].storage().get(),
                outer.empty() ? 0 : step_along(tensors[t], outer.back())};
  }
  if (!outer.empty()) outer.pop_back();
  for (int64_t line = 0, count = tensors[0].count() / length; line < count; ++line) {
    std::array<Line, N> moved = lines;
    int64_t rest = line;
    for (size_t i = outer.size(); i-- > 0; rest /= shape[outer[i]]) {
      for (size_t t = 0; t < N; ++t) {
        moved[t].start += rest % shape[outer[i]] * step_along(tensors[t], outer[i]);
      }
    }
    for (int64_t i = 0; i < length; ++i) visit(moved, i);
  }
}

// Calls `use` with a value of the codes' type.
template <class Use>
void with_type_of(const Tensor& codes, Use use) {
  codes.dtype() == DType::I8 ? use(int8_t{}) : use(uint8_t{});
}

}  // namespace

Tensor quantize_weights(const Tensor& reals, const Tensor& scale, const Tensor& zero) {
  Tensor codes = laid_out_as(reals, zero.dtype());
  with_type_of(zero, [&]<class Code>(Code) {
    constexpr float kLeast = std::numeric_limits<Code>::min();
    constexpr float kMost = std::numeric_limits<Code>::max();
    for_each_element<4>({reals, scale, zero, codes}, [&](const std::array<Line, 4>& at, int64_t i) {
      const float code =
          std::nearbyint(at[0].get<float>(i) / at[1].get<float>(i)) + at[2].get<Code>(i);
      at[3].set(i, static_cast<Code>(code > kLeast ? std::min(code, kMost) : kLeast));
    });
  });
  return codes;
}

Tensor dequantize_weights(const Tensor& codes, const Tensor& scale, const Tensor& zero) {
  Tensor reals = laid_out_as(codes, DType::F32);
  with_type_of(codes, [&]<class Code>(Code) {
    for_each_element<4>({codes, scale, zero, reals}, [](const std::array<Line, 4>& at, int64_t i) {
      const int steps = at[0].get<Code>(i) - at[2].get<Code>(i);
      at[3].set(i, static_cast<float>(steps) * at[1].get<float>(i));
    });
  });
  return reals;
}

Tensor to_signed_weights(const Tensor& codes) {
  Tensor shifted = laid_out_as(codes, DType::I8);
  for_each_element<2>({codes, shifted}, [](const std::array<Line, 2>& at, int64_t i) {
    at[1].set(i, static_cast<int8_t>(at[0].get<uint8_t>(i) + INT8_MIN));
  });
  return shifted;
}

Tensor sum_weights(const Tensor& codes, const std::vector<int64_t>& axes) {
  Sizes shape = codes.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  Tensor sums(DType::I32, shape);
  with_type_of(codes, [&]<class Code>(Code) {
    for_each_element<2>({codes, sums}, [](const std::array<Line, 2>& at, int64_t i) {
      at[1].set<uint32_t>(i, at[1].get<uint32_t>(i) + at[0].get<Code>(i));
    });
  });
  return sums;
}

}  // namespace lissom::graph
