#include "driver/likely_sizes.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops/sources.h"

namespace lissom::driver {
namespace {

const std::string& name_of(graph::Value input) { return input.made_by<graph::Input>()->label; }

void take_hint(graph::Value input, const std::vector<int64_t>& hint, Bindings& sizes) {
  bool fits = hint.size() == input.shape().size();
  for (size_t i = 0; fits && i < hint.size(); ++i) {
    const Dim& size = input.shape()[i];
    const Dim& known = size.is_constant() ? size : sizes.try_emplace(size, hint[i]).first->second;
    fits = known == hint[i];
  }
  if (!fits) {
    fail("opt_shapes: input \"{}\" is {}, which {} does not fit{}", name_of(input), input.type(),
         join(hint, "x"), sizes.empty() ? "" : " together with the other shapes");
  }
}

// For the unknown axes after the batch. Many of them share a budget, or sizes would overflow.
int64_t guessed_length(const Shape& shape) {
  constexpr int64_t kMostBits = 24;
  if (shape.size() <= 2) return shape.size() == 2 ? 128 : 256;
  const int64_t unknown =
      std::count_if(shape.begin() + 1, shape.end(), std::mem_fn(&Dim::is_symbol));
  return std::min<int64_t>(256, int64_t{1} << kMostBits / std::max<int64_t>(unknown, 1));
}

}  // namespace

Bindings likely_sizes(const graph::Function& function, const Shapes& hints) {
  std::vector<std::string> names;
  names.reserve(function.inputs.size());
  for (const graph::Value input : function.inputs) names.push_back(name_of(input));
  Bindings sizes;
  for (const auto& [name, hint] : hints) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail("opt_shapes: the model has no input \"{}\"; its inputs are {}", name, join(names));
    }
    take_hint(function.inputs[found - names.begin()], hint, sizes);
  }
  for (const graph::Value input : function.inputs) {
    const int64_t length = guessed_length(input.shape());
    for (int axis = 0; axis < input.rank(); ++axis) {
      const int64_t guess = axis == 0 && input.rank() > 1 ? 1 : length;
      if (input.shape()[axis].is_symbol()) sizes.try_emplace(input.shape()[axis], guess);
    }
  }
  return sizes;
}

}  // namespace lissom::driver
