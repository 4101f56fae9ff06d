#include "driver/likely_sizes.h"

#include <algorithm>

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/builder.h"
#include "graph/ops/host.h"
#include "graph/ops/regions.h"
#include "graph/ops/sources.h"

namespace lissom::driver {
namespace {

const std::string& name_of(graph::Value input) { return input.made_by<graph::Input>()->label; }

void take_hint(graph::Value input, const std::vector<int64_t>& hint, Bindings& sizes) {
  if (!input.type().is_plain() || gives_values(input, hint)) return;
  bool fits = hint.size() == input.shape().size();
  for (size_t i = 0; fits && i < hint.size(); ++i) {
    const Dim& size = input.shape()[i];
    const Dim& known = size.is_constant() ? size : sizes.try_emplace(size, hint[i]).first->second;
    fits = known == hint[i];
  }
  if (!fits) {
    fail("input \"{}\" is {}, which {} does not fit{}", name_of(input), input.type(),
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

void guess_shape(const Shape& shape, Bindings& sizes) {
  const int64_t length = guessed_length(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_symbol())
      sizes.try_emplace(shape[axis], axis == 0 && shape.size() > 1 ? 1 : length);
  }
}

// For the symbols that the host binds on the way.
void guess_bound_sizes(const graph::Node& node, Bindings& sizes) {
  const Shape symbols = symbols_bound_by(node.op);
  if (const auto* loop = node.op.as<graph::Loop>()) sizes[loop->index.all[0]] = 0;
  if (const auto* narrow = node.op.as<graph::Narrow>()) guess_shape(narrow->type.shape, sizes);
  for (size_t i = 0; i < symbols.size(); ++i) {
    const auto* bind = node.op.as<graph::Bind>();
    const int64_t guess = bind != nullptr ? std::max<int64_t>(evaluate(bind->values[i], sizes), 1)
                                          : guessed_length(symbols) / 8 + 1;
    sizes.try_emplace(symbols[i],
                      std::clamp(guess, symbols[i].range().min, symbols[i].range().max));
  }
}

}  // namespace

bool gives_values(graph::Value input, const std::vector<int64_t>& hint) {
  return input.type().is_plain() && is_integer(input.dtype()) && input.rank() <= 1 &&
         input.type().count() == std::ssize(hint);
}

Bindings hinted_sizes(const graph::Function& function, const Shapes& hints,
                      std::string_view option) {
  std::vector<std::string> names;
  names.reserve(function.inputs.size());
  for (const graph::Value input : function.inputs) names.push_back(name_of(input));
  Bindings sizes;
  for (const auto& [name, hint] : hints) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail("{}: the model has no input \"{}\"; its inputs are {}", option, name, join(names));
    }
    const graph::Value input = function.inputs[found - names.begin()];
    const std::vector<int64_t>& shape = hint;
    with_context(option, [&] { take_hint(input, shape, sizes); });
  }
  return sizes;
}

Bindings likely_sizes(const graph::Function& function, const Shapes& hints) {
  Bindings sizes = hinted_sizes(function, hints, "opt_shapes");
  for (const graph::Value input : function.inputs) guess_shape(input.shape(), sizes);
  graph::for_each_node(function, [&](const graph::Node& node) { guess_bound_sizes(node, sizes); });
  return sizes;
}

Shape input_symbols(const graph::Function& function) {
  Shape symbols;
  for (const graph::Value input : function.inputs) {
    if (!input.type().is_plain()) continue;
    for (const Dim& size : input.shape()) {
      if (size.is_symbol() && std::ranges::count(symbols, size) == 0) symbols.push_back(size);
    }
  }
  return symbols;
}

Shapes input_shapes(const graph::Function& function, const Bindings& sizes) {
  Shapes shapes;
  for (const graph::Value input : function.inputs) {
    if (!input.type().is_plain() || std::ranges::none_of(input.shape(), &Dim::is_symbol)) continue;
    for (const Dim& size : input.shape()) shapes[name_of(input)].push_back(evaluate(size, sizes));
  }
  return shapes;
}

}  // namespace lissom::driver
