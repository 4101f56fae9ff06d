// The rules of simplify() in combinations that nobody wrote down.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "base/str.h"
#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "passes/passes.h"
#include "passes/same_meaning.h"
#include "text/text.h"

namespace lissom {
namespace {

using graph::Value;
using kernel::Function;

// Applies a chain of random operations to an input, a constant or an iota. The numbers are small
// integers, so no rewrite may change them at all.
class RandomGraph {
 public:
  explicit RandomGraph(int seed) : random_(seed) {}

  graph::Module make() && {
    const Value input = build_.input("x", DType::I64, {n_, 2, m_});
    Value value = below(2) == 0 ? input : source({pick<Dim>({2, n_}), pick<Dim>({1, 4, m_})});
    for (int step = 0; step < 6; ++step) value = extend(value);
    return {.main = std::move(build_).finish({{"y", value}})};
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  Value extend(const Value& x) {
    const int axis = below(x.rank());
    switch (below(9)) {
      case 0: return transposed(x);
      case 1: return merged(x, axis);
      case 2: return x.rank() < 5 ? split(x, axis) : x;
      case 3: return x.rank() < 5 ? repeated(x, axis) : x;
      case 4: return part(x, axis);
      case 5: return build_(graph::Concat{axis}, {part(x, axis), part(x, axis)});
      case 6: return build_(graph::Gather{axis}, {x, indices(x.shape()[axis])});
      case 7: return compared(x);
      default:
        return map(build_, pick<Function>({Function::Add, Function::Mul, Function::Max}),
                   {x, source(x.shape())});
    }
  }

  // It varies along some axes, and is broadcast along the others.
  Value source(const Shape& shape) {
    Shape distinct = shape;
    for (Dim& size : distinct) size = below(2) == 0 ? size : 1;
    const Dim count = product(distinct);
    Value flat = build_(graph::Iota{count});
    if (count.is_constant() && below(3) != 0) {
      Tensor numbers(DType::I64, {count.value()});
      for (int64_t i = 0; i < numbers.count(); ++i) numbers.set_int(i, below(3));
      flat = build_(graph::Constant{numbers});
    }
    return build_(graph::Broadcast{shape}, {reshape(build_, flat, distinct)});
  }

  Value transposed(const Value& x) {
    std::vector<int64_t> perm(x.rank());
    std::iota(perm.begin(), perm.end(), 0);
    std::ranges::shuffle(perm, random_);
    return build_(graph::Transpose{perm}, {x});
  }

  Value merged(const Value& x, int axis) {
    if (axis == 0) return x;
    Shape shape = x.shape();
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    return reshape(build_, x, shape);
  }

  Value split(const Value& x, int axis) {
    Shape shape = x.shape();
    Dim factor = pick<Dim>({2, n_, m_});
    if (shape[axis] / factor * factor != shape[axis]) factor = 1;
    shape[axis] = shape[axis] / factor;
    shape.insert(shape.begin() + axis + below(2), factor);
    return reshape(build_, x, shape);
  }

  Value repeated(const Value& x, int axis) {
    Shape shape = x.shape();
    shape.insert(shape.begin() + axis, 1);
    const Value column = reshape(build_, x, shape);
    shape[axis] = pick<Dim>({2, n_});
    return build_(graph::Broadcast{shape}, {column});
  }

  Value part(const Value& x, int axis) {
    const Dim size = x.shape()[axis];
    const Dim half = size / 2;
    return build_(pick<graph::Slice>({{axis, 0, half},
                                      {axis, half, size - half},
                                      {axis, 0, size},
                                      {axis, 1, half, 2},
                                      {axis, size - 1, size, -1}}),
                  {x});
  }

  // All in range: the first or the last few, or every other one.
  Value indices(const Dim& size) {
    const Value counting = build_(graph::Iota{pick<Dim>({size, size / 2, min(size, 1)})});
    const Dim count = counting.shape()[0];
    if (count == size / 2 && below(2) == 0) return map(build_, Function::Mul, counting, 2);
    const Value start = size_scalar(build_, pick<Dim>({0, size - count, -count}));
    return map(build_, Function::Add, {counting, start});
  }

  Value compared(const Value& x) {
    const auto function = pick<Function>({Function::Less, Function::LessEqual, Function::Equal});
    const Value condition = map(build_, function, {source(x.shape()), source(x.shape())});
    return map(build_, Function::Select, {condition, x, source(x.shape())});
  }

  std::mt19937 random_;
  graph::Builder build_;
  Dim n_ = Dim::symbol("n");
  Dim m_ = Dim::symbol("m");
};

TEST(RandomGraphs, KeepTheirMeaningAndSimplifyInOnePass) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    const graph::Module before = RandomGraph(seed).make();
    const graph::Module after = {.main = passes::simplify(before.main)};
    SCOPED_TRACE(str("seed {}:\n{}\nbecame\n{}", seed, text::print(before), text::print(after)));
    EXPECT_EQ(expect_same_meaning(before, after), 9);
    EXPECT_EQ(graph::first_difference({.main = passes::simplify(after.main)}, after), std::nullopt);
  }
}

}  // namespace
}  // namespace lissom
