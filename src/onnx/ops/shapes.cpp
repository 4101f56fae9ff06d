// Operators that give the same elements another shape or order.
#include <algorithm>

#include "onnx/limits.h"
#include "onnx/operators.h"
#include "onnx/ops/axes.h"

namespace lissom::onnx {
namespace {

// The size that makes `others` hold the elements of `shape`. Sizes that are in both cancel first,
// which spares the division of polynomials, and gives an answer even if they are 0.
Dim missing_size(Context& cx, Shape shape, const Shape& others) {
  Dim divisor = 1;
  for (const Dim& size : others) {
    const auto same = std::ranges::find(shape, size);
    if (same == shape.end()) {
      divisor *= size;
    } else {
      shape.erase(same);
    }
  }
  if (divisor == 0) fail("-1 stands for no particular size beside {}", others);
  Dim quotient = product(shape) / divisor;
  if (quotient * divisor != product(shape)) {
    cx.build.require(less(0, divisor), "-1 stands for no particular size beside a size of 0", {});
  }
  return quotient;
}

// What an entry of a Reshape's shape stands for, where 0 means the input's size.
Dim copied_if_zero(Context& cx, const Dim& entry, const graph::Type& x, int axis) {
  if (axis >= x.rank()) {
    if (entry == 0) fail("{} has no axis {} to copy the size of", x, axis);
    if (is_from_data(entry)) {
      cx.build.require(1 - equal(entry, 0), "there is no axis {} to copy the size of", {axis});
    }
    return entry;
  }
  const Dim& size = x.shape[axis];
  if (entry.is_constant() || is_from_data(entry)) return entry + equal(entry, 0) * size;
  // To follow ONNX here would put a choice into every later size.
  if (entry != size) {
    cx.build.require(either(1 - equal(entry, 0), equal(size, 0)),
                     "a computed size of 0, which would stand for {}, is not supported", {size});
  }
  return entry;
}

Results reshape(Context& cx) {
  const Formula x = cx.input(0);
  const Shape given = cx.sizes(1);
  const bool zero_copies = !cx.flag("allowzero");
  Shape shape;
  Shape is_open;
  Dim open_count = 0;
  for (int i = 0; i < std::ssize(given); ++i) {
    const Dim& entry = given[i];
    const Dim size = zero_copies ? copied_if_zero(cx, entry, x.type(), i) : entry;
    const bool may_be_open = entry == -1 || is_from_data(entry);
    if (may_be_open) {
      cx.build.require(less_equal(-1, entry), "a size cannot be negative, got {}", {entry});
    }
    open_count += is_open.emplace_back(may_be_open ? equal(entry, -1) : 0);
    shape.push_back(may_be_open ? max(size, is_open.back()) : size);
  }
  cx.build.require(less_equal(open_count, 1), "the shape has more than one -1", {});
  if (open_count == 0) return graph::reshape(cx.build, x, std::move(shape));

  // Any of several entries may be the -1, and each then has a formula that names all the others.
  const bool is_anywhere = !open_count.is_constant();
  const auto shortened = [&](const Dim& size) { return is_anywhere ? named(cx, {size})[0] : size; };
  for (size_t i = 0; i < shape.size(); ++i) {
    if (is_open[i] != 0) shape[i] = shortened(shape[i]);
  }
  Shape others = shape;
  if (is_anywhere) {
    const Dim divisor = product(shape);
    cx.build.require(either(equal(open_count, 0), less(0, divisor)),
                     "-1 stands for no particular size beside a size of 0", {});
    others = {max(divisor, 1)};
  }
  const Dim missing = shortened(missing_size(cx, x.shape(), others));
  for (size_t i = 0; i < shape.size(); ++i) {
    if (is_open[i] != 0) shape[i] = shortened(shape[i] * size_or_one(is_open[i], missing));
  }
  return graph::reshape(cx.build, x, std::move(shape));
}

Results flatten(Context& cx) {
  const Formula x = cx.input(0);
  int64_t axis = cx.integer("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  const std::span<const Dim> sizes = x.shape();
  return graph::reshape(cx.build, x, {product(sizes.first(axis)), product(sizes.subspan(axis))});
}

// The sizes that are not 1, given their number. They keep their names if it is clear which they
// are.
Shape sizes_that_stay(Shape stays, const Shape& shape, Range counts, int count) {
  for (Dim& condition : stays) {
    if (count == counts.max) condition = condition.range().max;
    if (count == counts.min) condition = condition.range().min;
  }
  return sizes_where(stays, shape, count);
}

// The rank varies with the sizes, so each rank is a case of its own.
Results squeeze_all(Context& cx, Value x) {
  Shape stays;
  Dim rank = 0;
  for (const Dim& size : x.shape()) rank += stays.emplace_back(1 - equal(size, 1));
  const auto with_rank = [&](int count) {
    Shape shape = sizes_that_stay(stays, x.shape(), rank.range(), count);
    if (!rank.is_constant()) shape = named(cx, std::move(shape));
    return std::vector{graph::reshape(cx.build, x, std::move(shape))};
  };
  std::vector<graph::Case> cases;
  for (int count = 0; count <= x.rank(); ++count) {
    cases.push_back({equal(rank, count), [&, count] { return with_rank(count); }});
  }
  return cx.choose(std::move(cases));
}

Results squeeze(Context& cx) {
  const Formula x = cx.input(0);
  const AxisList axes(cx, cx.attribute_or_input("axes", 1).value_or(Shape()), x.rank());
  if (axes.count() == 0) return squeeze_all(cx, x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.shape()[axis];
    cx.build.require(equal(size_or_one(axes.has(axis), size), 1),
                     "cannot squeeze an axis of size {}", {size});
  }
  return graph::reshape(cx.build, x, axes.without(cx, x.shape()));
}

Results unsqueeze(Context& cx) {
  const Formula x = cx.input(0);
  const std::optional<Shape> given = cx.attribute_or_input("axes", 1);
  if (!given) fail("the axes are missing");
  Shape shape(x.rank() + given->size());
  refuse_high_rank(std::ssize(shape));
  const AxisList axes(cx, *given, std::ssize(shape));
  Dim source = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim size = 0;
    for (int i = 0; i < x.rank(); ++i) size += equal(source, i) * x.shape()[i];
    const Dim is_old = 1 - axes.has(axis);
    shape[axis] = size_or_one(is_old, size);
    source += is_old;
  }
  if (!axes.constant()) shape = named(cx, std::move(shape));
  return graph::reshape(cx.build, x, std::move(shape));
}

Results transpose(Context& cx) {
  const Formula x = cx.input(0);
  const Integers axes = axes_between(0, x.rank());
  return graph::transpose(cx.build, x,
                          cx.get<Integers>("perm", Integers(axes.rbegin(), axes.rend())));
}

Results expand(Context& cx) {
  const Formula x = cx.input(0);
  return broadcast_to(cx.build, x, broadcast_shapes(cx.build, x.shape(), cx.sizes(1)));
}

Results tile(Context& cx) {
  const Formula x = cx.input(0);
  const Shape repeats = cx.sizes(1, x.rank());
  Shape split;
  Shape repeated;
  Shape joined;
  for (int i = 0; i < x.rank(); ++i) {
    split.insert(split.end(), {1, x.shape()[i]});
    repeated.insert(repeated.end(), {repeats[i], x.shape()[i]});
    joined.push_back(repeats[i] * x.shape()[i]);
  }
  const Value copies = broadcast_to(cx.build, graph::reshape(cx.build, x, split), repeated);
  return graph::reshape(cx.build, copies, joined);
}

// Splits the axes, reorders the parts, and joins them again.
Value shuffle(Context& cx, Value x, Shape split, Integers perm, Shape joined) {
  x = graph::reshape(cx.build, x, std::move(split));
  return graph::reshape(cx.build, graph::transpose(cx.build, x, std::move(perm)),
                        std::move(joined));
}

struct Blocks {
  explicit Blocks(Context& cx)
      : x(cx.input(0)),
        size(cx.integer("blocksize")),
        depth_first(cx.choice("mode", {"DCR", "CRD"}) == "DCR") {
    if (x.rank() != 4) fail("expected rank 4, got {}", x.type());
    if (size.value() < 1) fail("blocksize must be positive, got {}", size);
  }
  Value x;
  Dim size;
  bool depth_first;
};

Results depth_to_space(Context& cx) {
  const auto [x, b, depth_first] = Blocks(cx);
  const Shape& s = x.shape();
  const Dim c = s[1] / (b * b);
  const Shape result = {s[0], c, s[2] * b, s[3] * b};
  return depth_first ? shuffle(cx, x, {s[0], b, b, c, s[2], s[3]}, {0, 3, 4, 1, 5, 2}, result)
                     : shuffle(cx, x, {s[0], c, b, b, s[2], s[3]}, {0, 1, 4, 2, 5, 3}, result);
}

Results space_to_depth(Context& cx) {
  const auto [x, b, depth_first] = Blocks(cx);
  const Shape& s = x.shape();
  return shuffle(cx, x, {s[0], s[1], s[2] / b, b, s[3] / b, b},
                 depth_first ? Integers{0, 3, 5, 1, 2, 4} : Integers{0, 1, 3, 5, 2, 4},
                 {s[0], s[1] * b * b, s[2] / b, s[3] / b});
}

}  // namespace

std::vector<Operator> shape_operators() {
  return {
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", flatten},
      {"Identity", [](Context& cx) -> Results { return cx.any_input(0); }},
      {"Reshape", reshape},
      {"SpaceToDepth", space_to_depth},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace lissom::onnx
