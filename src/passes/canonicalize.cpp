// Copies a function while it puts sizes in the place of symbols. Inlining needs the same, since a
// callee's branches may be impossible at the sizes of its caller.
#include "passes/canonicalize.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/host.h"
#include "graph/ops/invoke.h"
#include "graph/ops/regions.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "passes/passes.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)
using Values = std::vector<Value>;

constexpr int kDeepestNesting = 500;
constexpr int64_t kMostInlinedNodes = 4'000'000;

// A limit of the compiler's, which is no fault of the region that meets it.
class TooLarge : public Error {
 public:
  using Error::Error;
};

bool lies_in(const Dim& value, const Dim& symbol) {
  return value.range().min >= symbol.range().min && value.range().max <= symbol.range().max;
}

// The regions are left as they are.
Op with_sizes(const Op& op, const Bindings& sizes) {
  if (sizes.empty()) return op;
  const auto change = [&]<class T>(T* field) {
    if constexpr (std::is_same_v<T, Dim> || std::is_same_v<T, Shape>) {
      *field = substitute(*field, sizes);
    } else if constexpr (std::is_same_v<T, Symbols>) {
      field->all = substitute(field->all, sizes);
    } else if constexpr (std::is_same_v<T, Type>) {
      field->shape = substitute(field->shape, sizes);
    } else if constexpr (std::is_same_v<T, std::vector<Type>>) {
      for (Type& type : *field) type.shape = substitute(type.shape, sizes);
    }
  };
  return op.with_fields([&](const Fields& fields) {
    for (const Fields::Named& named : fields.all) std::visit(change, named.field);
  });
}

bool changes_nothing(const Op& op, const Type& x) {
  if (const auto* cast = op.as<Cast>()) return cast->to == x.dtype;
  if (const auto* match = op.as<MatchCast>()) return match->shape == x.shape;
  if (const auto* move = op.as<ToDevice>()) return move->device == x.device;
  const auto* narrow = op.as<Narrow>();
  return narrow != nullptr && narrow->symbols.all.empty() && covers(narrow->type, x);
}

// Fails every run that comes here, and gives values of the types that no run will see.
Values add_failure(Builder& build, const std::string& message, std::vector<Type> types) {
  build.set_origin("");  // The message names it.
  build.add(Check{0, message});
  Values values;
  for (Type& type : types) {
    for (Dim& size : type.shape) {
      if (size.range().max < 0 && size != kUnknownSize) size = 0;
    }
    values.push_back(build(External{.function = "nothing", .results = {type}, .pure = true}));
  }
  return values;
}

class Canonicalizer {
 public:
  Canonicalizer(const Function& main, bool inlines) : inlines_(inlines) {
    for_each_node(main, [&](const Node& node) {
      Shape symbols = symbols_declared_by(node.op);
      if (node.op.as<Input>() != nullptr) symbols = node.results[0].shape;
      for (const Dim& symbol : symbols) {
        if (symbol.is_symbol()) names_.insert(symbol.name());
      }
    });
  }

  Function copy(const Function& function) {
    return copy_nodes(function, [&](Builder& build, const Node& node, Values operands) {
      return add(build, node, std::move(operands));
    });
  }

 private:
  // What holds for the nodes of one function, as it is copied or spliced into another.
  struct Scope {
    Bindings sizes;
    bool is_spliced = false;  // Its symbols need names that the other does not have.
    std::string caller;       // The origin of the Invoke.
    int depth = 0;
  };

  std::string origin_of(const Node& node) const {
    if (node.origin.empty() || scope_.caller.empty()) return node.origin + scope_.caller;
    return str("{} in {}", node.origin, scope_.caller);
  }

  Values add(Builder& build, const Node& node, Values operands) {
    build.set_origin(origin_of(node));
    for (const Dim& symbol : symbols_declared_by(node.op)) declare(symbol);
    Op op = with_sizes(node.op, scope_.sizes);
    if (const auto* invoke = op.as<Invoke>(); invoke != nullptr && inlines_) {
      return add_callee(build, *invoke->callee, std::move(operands), origin_of(node));
    }
    if (const auto* branches = op.as<If>()) return add_if(build, *branches, operands);
    if (const auto* check = op.as<Check>(); check != nullptr && check->condition == 1) return {};
    if (op.as<Bind>() != nullptr || op.as<Read>() != nullptr) {
      if (fold_symbols(node, op, operands)) return {};
    }
    if (op.as<Narrow>() != nullptr) return {add_narrow(build, node, operands[0])};
    if (op.as<ToDevice>() != nullptr && operands[0].made_by<ToDevice>() != nullptr) {
      operands[0] = operands[0].operand(0);
    }
    if (operands.size() == 1 && changes_nothing(op, operands[0].type())) return operands;
    return results_of(build.add(with_own_regions(op), std::move(operands)));
  }

  void declare(const Dim& symbol) {
    scope_.sizes.erase(symbol);  // An earlier region may have had one of that name.
    if (!scope_.is_spliced) return;
    std::string name = symbol.name();
    while (!names_.insert(name).second) name = str("{}_{}", symbol.name(), ++renamed_);
    scope_.sizes[symbol] = Dim::symbol(name, symbol.range());
  }

  Op with_own_regions(const Op& op) {
    return with_regions(op, [&](const Function& region) {
      return within(scope_, [&] { return remove_dead_code(copy_region(region)); });
    });
  }

  // A region may be impossible at these sizes and yet never run. Then it ends where it would fail.
  Function copy_region(const Function& region) {
    auto outer = std::exchange(narrowed_, {});
    std::vector<Type> types = outer_types(region);
    for (Type& type : types) type.shape = substitute(type.shape, scope_.sizes);
    Builder build(region.name);
    Values values;
    for (const Value input : region.inputs) values.push_back(add(build, *input.node, {})[0]);
    try {
      values = splice(build, region, values);
    } catch (const TooLarge&) {
      throw;
    } catch (const Error& error) {
      values = add_failure(build, error.what(), std::move(types));
    }
    narrowed_ = std::move(outer);
    std::vector<Output> outputs = region.outputs;
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].value = values[i];
    return std::move(build).finish(std::move(outputs));
  }

  template <class Work>
  std::invoke_result_t<Work> within(Scope inner, const Work& work) {
    inner.depth = scope_.depth + 1;
    if (inner.depth > kDeepestNesting) {
      throw TooLarge(str("graphs are nested more than {} deep", kDeepestNesting));
    }
    Scope outer = std::exchange(scope_, std::move(inner));
    auto result = work();
    scope_ = std::move(outer);
    return result;
  }

  // A long formula keeps its name, and so does one whose symbol promises a narrower range.
  bool fold_symbols(const Node& node, const Op& op, const Values& operands) {
    const auto* bind = op.as<Bind>();
    const std::optional<Shape> values =
        bind != nullptr ? bind->values : operands[0].type().elements;
    const Shape symbols = symbols_bound_by(node.op);
    const auto folds = [&](const Dim& value, const Dim& symbol) {
      return lies_in(value, symbol) &&
             (bind == nullptr || value.is_constant() || value.is_symbol());
    };
    if (!values || !std::ranges::equal(*values, symbols, folds)) return false;
    for (size_t i = 0; i < symbols.size(); ++i) scope_.sizes[symbols[i]] = (*values)[i];
    return true;
  }

  Value add_narrow(Builder& build, const Node& node, Value operand) {
    const auto earlier = narrowed_.find(operand);
    const Value x = earlier != narrowed_.end() ? earlier->second : operand;
    Narrow narrow = *node.op.as<Narrow>();
    const Shape& shape = narrow.type.shape;
    std::erase_if(narrow.symbols.all, [&](const Dim& symbol) {
      if (!x.type().form.is_tensor() || x.shape().size() != shape.size()) return false;
      const Dim& size = x.shape()[std::ranges::find(shape, symbol) - shape.begin()];
      const bool folds =
          size != kUnknownSize && (symbol.range() == kSizeRange || lies_in(size, symbol));
      if (folds) scope_.sizes[symbol] = size;
      return folds;
    });
    const Op op = with_sizes(narrow, scope_.sizes);
    if (changes_nothing(op, x.type())) return x;
    const Value result = build(op, {x});
    if (!operand.type().is_plain() && result.type().is_plain()) narrowed_[operand] = result;
    return result;
  }

  Values add_if(Builder& build, const If& op, const Values& operands) {
    If kept;
    Values taken;
    auto next = operands.begin();
    for (size_t i = 0; i < op.regions.size(); ++i) {
      const Dim condition = i < op.conditions.size() ? op.conditions[i] : 1;
      const auto first = std::exchange(next, next + std::ssize(op.regions[i]->inputs));
      if (condition == 0) continue;
      kept.regions.push_back(op.regions[i]);
      taken.insert(taken.end(), first, next);
      if (condition.is_constant()) break;
      kept.conditions.push_back(condition);
    }
    if (kept.regions.size() > 1) return results_of(build.add(with_own_regions(kept), taken));
    return within({scope_.sizes, true, scope_.caller},
                  [&] { return splice(build, *kept.regions[0], taken); });
  }

  Values add_callee(Builder& build, const Function& callee, Values arguments, std::string origin) {
    std::vector<Type> types(arguments.size());
    std::ranges::transform(arguments, types.begin(), &Value::type);
    const Bindings sizes = bind_inputs(callee, types);
    for (size_t i = 0; i < arguments.size(); ++i) {
      Shape shape = substitute(callee.inputs[i].shape(), sizes);
      if (!types[i].is_plain() || shape.size() != types[i].shape.size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == kUnknownSize) shape[axis] = types[i].shape[axis];
      }
      if (shape != types[i].shape) arguments[i] = build(MatchCast{shape}, {arguments[i]});
    }
    return within({sizes, true, std::move(origin)},
                  [&] { return splice(build, callee, arguments); });
  }

  Values splice(Builder& build, const Function& function, const Values& arguments) {
    spliced_nodes_ += std::ssize(function.nodes) + 1;
    if (spliced_nodes_ > kMostInlinedNodes) {
      throw TooLarge(str("inlining gives more than {} operations", kMostInlinedNodes));
    }
    std::vector<Values> made(function.nodes.size());
    const auto renewed = [&](Value old) { return made[old.node->position][old.index]; };
    for (const auto& node : function.nodes) {
      Values operands(node->operands.size());
      std::ranges::transform(node->operands, operands.begin(), renewed);
      made[node->position] = node->position < arguments.size()
                                 ? Values{arguments[node->position]}
                                 : add(build, *node, std::move(operands));
    }
    Values outputs(function.outputs.size());
    std::ranges::transform(function.outputs, outputs.begin(), renewed, &Output::value);
    return outputs;
  }

  bool inlines_;
  Scope scope_;
  std::unordered_set<std::string> names_;      // Of all symbols.
  std::unordered_map<Value, Value> narrowed_;  // In the function that is being built.
  int renamed_ = 0;
  int64_t spliced_nodes_ = 0;
};

}  // namespace

Function canonicalize(const Function& function) {
  return remove_dead_code(Canonicalizer(function, false).copy(function));
}

void inline_functions(Module& module) {
  if (module.functions.empty()) return;
  Function main = Canonicalizer(module.main, true).copy(module.main);
  if (module.main.purity == Purity::Pure && main.purity == Purity::Impure) {
    main.purity = Purity::Forced;
  }
  module.main = std::move(main);
  module.functions.clear();
}

}  // namespace lissom::passes
