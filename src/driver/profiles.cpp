#include "driver/profiles.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "driver/likely_sizes.h"
#include "graph/builder.h"
#include "graph/elements.h"
#include "graph/ops/host.h"
#include "graph/ops/sources.h"
#include "interpret/interpret.h"

namespace lissom::driver {
namespace {

using graph::Function;
using graph::Node;
using graph::Value;

// One of the three options in one profile.
struct Part {
  std::string_view option;
  const Shapes& shapes;
  Bindings sizes;
};

Part read_part(const Function& function, std::string_view option, const Shapes& shapes) {
  return {option, shapes, hinted_sizes(function, shapes, option)};
}

void require_order(const Part& low, const Part& high, std::string_view where) {
  const auto require = [&](const std::string& what, int64_t a, int64_t b) {
    if (a > b) fail("{}{} is {} in {}, but {} in {}", where, what, a, low.option, b, high.option);
  };
  for (const auto& [name, sizes] : low.shapes) {
    const auto other = high.shapes.find(name);
    if (other == high.shapes.end() || other->second.size() != sizes.size()) continue;
    for (size_t i = 0; i < sizes.size(); ++i) {
      require(str("size {} of input \"{}\"", i, name), sizes[i], other->second[i]);
    }
  }
  // The two may name different inputs that share a size.
  for (const auto& [symbol, size] : low.sizes) {
    const auto other = high.sizes.find(symbol);
    if (other == high.sizes.end()) continue;
    require(str("the size {}", symbol), size.value(), other->second.value());
  }
}

// Works out the symbols that the host binds, from sizes and from the values of small inputs.
class Follower {
 public:
  Follower(const Function& function, const Shapes& hints, Bindings& sizes) : sizes_(sizes) {
    for (const Value input : function.inputs) {
      const auto hint = hints.find(input.made_by<graph::Input>()->label);
      if (hint == hints.end() || !gives_values(input, hint->second)) continue;
      remember(input, Shape(hint->second.begin(), hint->second.end()));
    }
  }

  void visit(const Node& node) {
    if (const auto* bind = node.op.as<graph::Bind>()) {
      const Shape values = substitute(bind->values, sizes_);
      for (size_t i = 0; i < values.size(); ++i) {
        if (values[i].is_constant()) set(bind->symbols.all[i], values[i].value());
      }
    } else if (const auto* read = node.op.as<graph::Read>()) {
      const auto found = known_.find(node.operands[0]);
      for (int64_t i = 0; found != known_.end() && i < found->second.count(); ++i) {
        set(read->symbols.all[i], found->second.get_int(i));
      }
    } else if (node.results.size() == 1 && graph::may_have_elements(node.results[0])) {
      compute(node);
    }
  }

 private:
  void set(const Dim& symbol, int64_t value) {
    sizes_[symbol] = std::clamp(value, symbol.range().min, symbol.range().max);
  }

  void remember(Value value, const Shape& elements) {
    if (!std::ranges::all_of(elements, &Dim::is_constant)) return;
    Tensor::Sizes shape;
    for (const Dim& size : value.shape()) shape.push_back(size.value());
    Tensor& tensor = known_[value] = Tensor(value.dtype(), shape);
    for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_int(i, elements[i].value());
  }

  void compute(const Node& node) {
    if (const auto& elements = node.results[0].elements) {
      return remember(node.result(), substitute(*elements, sizes_));
    }
    std::vector<Tensor> operands;
    for (const Value operand : node.operands) {
      if (known_.contains(operand)) operands.push_back(known_.at(operand));
    }
    if (node.op.on_host() || operands.empty() || operands.size() < node.operands.size()) return;
    if (!std::ranges::all_of(sizes_in(node.op), &Dim::is_constant)) return;
    known_[node.result()] = interpret::evaluate(node, operands);
  }

  Bindings& sizes_;
  std::unordered_map<Value, Tensor> known_;
};

Bindings sizes_at(const Function& function, Bindings said, const Bindings& likely,
                  const std::array<const Shapes*, 3>& hints_by_preference) {
  for (const Dim& symbol : input_symbols(function)) said.try_emplace(symbol, likely.at(symbol));
  Shapes hints;
  for (const Shapes* more : hints_by_preference) hints.insert(more->begin(), more->end());
  Follower follower(function, hints, said);
  graph::for_each_node(function, [&](const Node& node) { follower.visit(node); });
  return said;
}

}  // namespace

Bindings Expected::clamp(Bindings sizes) const {
  for (const auto& [symbol, size] : least) sizes[symbol] = max(sizes[symbol], size);
  for (const auto& [symbol, size] : most) sizes[symbol] = min(sizes[symbol], size);
  return sizes;
}

std::vector<Expected> expected_sizes(const Function& function, const Options& options) {
  const std::vector<ShapeProfile> profiles = options.profiles();
  std::vector<Expected> all;
  for (const ShapeProfile& profile : profiles) {
    const std::string where = profiles.size() > 1 ? str("in profile {}, ", all.size() + 1) : "";
    const Part min = read_part(function, "min_shapes", profile.min);
    const Part opt = read_part(function, "opt_shapes", profile.opt);
    const Part max = read_part(function, "max_shapes", profile.max);
    require_order(min, opt, where);
    require_order(opt, max, where);
    require_order(min, max, where);
    Expected& expected = all.emplace_back(Expected{min.sizes, max.sizes});
    expected.likely = expected.clamp(likely_sizes(function, profile.opt));
  }
  return all;
}

std::vector<offload::SymbolRanges> symbol_ranges(const Function& function, const Options& options) {
  const std::vector<ShapeProfile> profiles = options.profiles();
  std::vector<offload::SymbolRanges> all;
  for (const auto& [least, most, likely] : expected_sizes(function, options)) {
    const auto& [min, opt, max] = profiles[all.size()];
    all.push_back({sizes_at(function, least, likely, {&min, &opt, &max}),
                   sizes_at(function, {}, likely, {&opt, &min, &max}),
                   sizes_at(function, most, likely, {&max, &opt, &min})});
  }
  return all;
}

}  // namespace lissom::driver
