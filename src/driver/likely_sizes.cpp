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

}  // namespace

Bindings likely_sizes(const graph::Function& function, const Shapes& hints) {
  std::vector<std::string> names;
  for (const graph::Value input : function.inputs) names.push_back(name_of(input));
  Bindings sizes;
  for (const auto& [name, hint] : hints) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail("opt_shapes: the model has no input \"{}\"; its inputs are {}", name, join(names));
    }
    take_hint(function.inputs[found - names.begin()], hint, sizes);
  }
  constexpr int64_t kGuessedLength = 256;
  for (const graph::Value input : function.inputs) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      const bool is_batch = axis == 0 && input.rank() > 1;
      const int64_t guess = is_batch ? 1 : input.rank() == 2 ? kGuessedLength / 2 : kGuessedLength;
      if (input.shape()[axis].is_symbol()) sizes.try_emplace(input.shape()[axis], guess);
    }
  }
  return sizes;
}

}  // namespace lissom::driver
