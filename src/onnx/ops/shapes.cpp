// Operators that give the same elements another shape or order.
#include <algorithm>

#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

// The size that makes `others` hold the elements of `shape`. Sizes that are in both cancel first,
// which spares the division of polynomials.
Dim missing_size(Shape shape, const Shape& others) {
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
  return product(shape) / divisor;
}

Results reshape(Context& cx) {
  const Formula x = cx.input(0);
  Shape shape = cx.sizes(1);
  const bool zero_copies = !cx.flag("allowzero");
  for (int i = 0; zero_copies && i < std::ssize(shape); ++i) {
    if (shape[i] == 0) {
      if (i >= x.rank()) fail("{} has no axis {} to copy the size of", x.type(), i);
      shape[i] = x.shape()[i];
    } else if (i < x.rank() && shape[i] != x.shape()[i]) {
      // To follow ONNX here would put a choice into every later size.
      cx.build.require(either(1 - equal(shape[i], 0), equal(x.shape()[i], 0)),
                       "a computed size of 0, which would stand for {}, is not supported",
                       {x.shape()[i]});
    }
  }
  if (std::ranges::count(shape, Dim(-1)) > 1) fail("the shape {} has more than one -1", shape);
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    *open = missing_size(x.shape(), shape);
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

Results squeeze(Context& cx) {
  const Formula x = cx.input(0);
  const Integers axes =
      normalize_axes(cx.attribute_or_input("axes", 1).value_or(Shape()), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.shape()[axis];
    if (std::ranges::count(axes, axis) > 0) {
      cx.build.require(equal(size, 1), "cannot squeeze an axis of size {}", {size});
    } else if (!axes.empty()) {
      shape.push_back(size);
    } else if (size != 1) {
      cx.build.require(1 - equal(size, 1),
                       "without axes, a size that is 1 only at run time cannot be squeezed", {});
      shape.push_back(size);
    }
  }
  return graph::reshape(cx.build, x, std::move(shape));
}

Results unsqueeze(Context& cx) {
  const Formula x = cx.input(0);
  const std::optional<Shape> given = cx.attribute_or_input("axes", 1);
  if (!given) fail("the axes are missing");
  Integers axes = normalize_axes(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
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
  const Shape repeats = cx.sizes(1);
  if (repeats.size() != x.rank()) fail("cannot repeat {} by {}", x.type(), repeats);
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
