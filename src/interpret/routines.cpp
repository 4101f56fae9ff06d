#include "interpret/routines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/ops/routines.h"
#include "interpret/scalar.h"

namespace lissom::interpret {
namespace {

using kernel::Function;
using kernel::Reducer;

Scalar element(const Tensor& tensor, int64_t index) {
  return load(tensor.dtype(), tensor.data() + tensor.offset_of(index) * size_of(tensor.dtype()));
}

void set_element(Tensor& dense, int64_t index, Scalar value) {
  store(dense.dtype(), value, dense.mutable_data() + index * size_of(dense.dtype()));
}

Scalar add_logarithms(Scalar a, Scalar b) {
  const double top = combine(Reducer::Max, DType::F64, a, b).real;
  if (!std::isfinite(top)) return {.real = top};
  return {.real = top + std::log1p(std::exp(std::min(a.real, b.real) - top))};
}

int64_t count_from(const Tensor& tensor, int64_t axis) {
  return std::accumulate(tensor.shape().begin() + axis, tensor.shape().end(), int64_t{1},
                         std::multiplies());
}

// The lines of a tensor along one axis. It must not be empty.
struct Lines {
  Lines(const Tensor& tensor, int64_t axis)
      : length(tensor.shape()[axis]),
        stride(count_from(tensor, axis + 1)),
        count(tensor.count() / length) {}
  int64_t at(int64_t line, int64_t i) const {
    return (line / stride * length + i) * stride + line % stride;
  }

  int64_t length;
  int64_t stride;
  int64_t count;
};

void run_scan(const graph::Scan& scan, const Tensor& x, Tensor& result) {
  const DType wide = is_float(x.dtype()) ? DType::F64 : x.dtype();
  const Lines lines(x, scan.axis);
  for (int64_t line = 0; line < lines.count; ++line) {
    Scalar total = value_of(*identity(scan.of_logarithms ? Reducer::Max : scan.reducer, {wide}));
    for (int64_t i = 0; i < lines.length; ++i) {
      const int64_t at = lines.at(line, scan.is_reversed ? lines.length - 1 - i : i);
      const Scalar before = total;
      total = scan.of_logarithms ? add_logarithms(total, element(x, at))
                                 : combine(scan.reducer, wide, total, element(x, at));
      set_element(result, at, cast(scan.is_exclusive ? before : total, wide, x.dtype()));
    }
  }
}

void run_sort(const graph::Sort& sort, const Tensor& x, Tensor& result) {
  const auto is_less = [&](Scalar a, Scalar b) {
    if (is_float(x.dtype()) && std::isnan(b.real)) return !std::isnan(a.real);
    return apply(Function::Less, x.dtype(), std::array{a, b}).integer != 0;
  };
  const Lines lines(x, sort.axis);
  const Lines firsts(result, sort.axis);
  std::vector<Scalar> keys(lines.length);
  std::vector<int64_t> order(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    for (int64_t i = 0; i < lines.length; ++i) keys[order[i] = i] = element(x, lines.at(line, i));
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      return sort.is_descending ? is_less(keys[j], keys[i]) : is_less(keys[i], keys[j]);
    });
    for (int64_t i = 0; i < firsts.length; ++i) result.set_int(firsts.at(line, i), order[i]);
  }
}

void run_scatter(const graph::Scatter& scatter, std::span<const Tensor> operands, Tensor& result) {
  result.copy_from(operands[0]);
  const Tensor& places = operands[1];
  const Tensor updates = operands[2].dense();
  const int64_t width = count_from(result, scatter.axes);
  const int64_t bytes = width * size_of(result.dtype());
  for (int64_t i = 0; i < places.count(); ++i) {
    const int64_t place = places.get_int(i);
    if (place < 0 || place >= result.count() / width) continue;
    if (!scatter.reduces) {
      std::memcpy(result.mutable_data() + place * bytes, updates.data() + i * bytes, bytes);
      continue;
    }
    for (int64_t j = 0; j < width; ++j) {
      const int64_t at = place * width + j;
      set_element(result, at,
                  combine(scatter.reducer, result.dtype(), element(result, at),
                          element(updates, i * width + j)));
    }
  }
}

}  // namespace

void run_routine(const graph::Op& op, std::span<const Tensor> operands, Tensor& result) {
  if (result.count() == 0) return;
  if (const auto* scan = op.as<graph::Scan>()) return run_scan(*scan, operands[0], result);
  if (const auto* sort = op.as<graph::Sort>()) return run_sort(*sort, operands[0], result);
  run_scatter(*op.as<graph::Scatter>(), operands, result);
}

}  // namespace lissom::interpret
