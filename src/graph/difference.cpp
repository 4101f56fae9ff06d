#include "graph/difference.h"

#include <algorithm>
#include <bit>
#include <set>
#include <unordered_set>

#include "graph/ops/invoke.h"
#include "graph/ops/sources.h"

namespace lissom::graph {
namespace comparison {

void Renaming::declare(const Dim& a, const Dim& b) {
  if (!a.is_symbol() || !b.is_symbol() || a.atom()->kind != b.atom()->kind) {
    return expect_same(a, b, "a symbol");
  }
  if (a.is_index()) {
    compare(a.extent(), b.extent(), "the extent of an index");
  } else if (a.range() != b.range()) {
    fail("the ranges of {} and {} differ", a, b);
  }
  names_.erase(b);
  if (a != b) names_.emplace(b, a);
}

void Renaming::declare(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) fail("the symbols: {} against {}", a, b);
  for (size_t i = 0; i < a.size(); ++i) declare(a[i], b[i]);
}

void Renaming::compare(const Dim& a, const Dim& b, std::string_view what) const {
  if (a != substitute(b, names_)) fail("{}: {} against {}", what, a, b);
}

void Renaming::compare(const Shape& a, const Shape& b, std::string_view what) const {
  if (a != substitute(b, names_)) fail("{}: {} against {}", what, a, b);
}

}  // namespace comparison

namespace {

using comparison::expect_same;
using comparison::Renaming;

bool same_place(const Value& a, const Value& b) {
  return a.node->position == b.node->position && a.index == b.index;
}

template <class Work>
std::optional<std::string> difference_found_by(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

// Kernels and graphs are paired by the calls that name them.
class Comparison {
 public:
  // Without kernels, calls must name the same ones.
  explicit Comparison(const Kernels* a = nullptr, const Kernels* b = nullptr) : a_(a), b_(b) {}

  void compare_main(const Function& a, const Function& b) {
    const auto names = [](const auto& items, const auto& name_of) {
      std::vector<std::string> all(items.size());
      std::ranges::transform(items, all.begin(), name_of);
      return all;
    };
    const auto label = [](Value input) { return input.made_by<Input>()->label; };
    expect_same(names(a.inputs, label), names(b.inputs, label), "the inputs");
    compare_graphs(a, b);
    expect_same(names(a.outputs, &Output::name), names(b.outputs, &Output::name), "the outputs");
  }

  void compare_bodies(const Function& a, const Function& b, Renaming& symbols) {
    for (size_t i = 0; i < std::min(a.nodes.size(), b.nodes.size()); ++i) {
      const Node& x = *a.nodes[i];
      const Node& y = *b.nodes[i];
      const std::string_view name = spelling(x.op);
      if (name != spelling(y.op)) fail("operation {}: {} against {}", i, name, spelling(y.op));
      with_context(str("operation {} ({})", i, name), [&] { compare_nodes(x, y, symbols); });
    }
    expect_same(a.nodes.size(), b.nodes.size(), "the number of operations");
    if (!std::ranges::equal(a.outputs, b.outputs, same_place, &Output::value, &Output::value)) {
      fail("the outputs differ");
    }
  }

  // Those that nothing calls are paired by name, or else in the order of their names.
  void compare_rest(const Module& a, const Module& b) {
    pair_rest(a.functions, b.functions, graphs_, "graph",
              [&](const auto& x, const auto& y) { compare_callees(*x, *y); });
    pair_rest(a.kernels, b.kernels, kernels_, "kernel",
              [&](const auto& x, const auto& y) { compare_kernels(x.name, y.name); });
    if (a.metadata != b.metadata) fail("the metadata differs");
  }

 private:
  using Pairs = std::set<std::pair<std::string, std::string>>;

  template <class Map, class Compare>
  static void pair_rest(const Map& a, const Map& b, const Pairs& paired, std::string_view kind,
                        const Compare& compare) {
    std::set<std::string> first;
    std::set<std::string> second;
    for (const auto& entry : a) first.insert(entry.first);
    for (const auto& entry : b) second.insert(entry.first);
    for (const auto& [x, y] : paired) first.erase(x), second.erase(y);
    for (const auto& [name, definition] : a) {
      if (!first.contains(name) || !second.contains(name)) continue;
      first.erase(name), second.erase(name);
      compare(definition, b.at(name));
    }
    for (; !first.empty() && !second.empty();
         first.erase(first.begin()), second.erase(second.begin())) {
      compare(a.at(*first.begin()), b.at(*second.begin()));
    }
    if (!first.empty()) fail("only the first has the {} {}", kind, *first.begin());
    if (!second.empty()) fail("only the second has the {} {}", kind, *second.begin());
  }

  // The inputs of a graph declare its first symbols.
  void compare_graphs(const Function& a, const Function& b) {
    Renaming symbols;
    std::unordered_set<Dim> in_a;
    std::unordered_set<Dim> in_b;
    for (size_t i = 0; i < std::min(a.inputs.size(), b.inputs.size()); ++i) {
      const Shape& x = a.inputs[i].shape();
      const Shape& y = b.inputs[i].shape();
      for (size_t axis = 0; axis < std::min(x.size(), y.size()); ++axis) {
        if (!x[axis].is_symbol() || !y[axis].is_symbol()) continue;
        const bool is_new = in_a.insert(x[axis]).second;
        if (in_b.insert(y[axis]).second != is_new) fail("input {}: {} against {}", i, x, y);
        if (is_new) symbols.declare(x[axis], y[axis]);
      }
    }
    compare_bodies(a, b, symbols);
    if (a.purity != b.purity) fail("the purity differs");
  }

  void compare_callees(const Function& a, const Function& b) {
    if (!graphs_.emplace(a.name, b.name).second) return;
    with_context("graph " + a.name, [&] { compare_graphs(a, b); });
  }

  void compare_kernels(const std::string& a, const std::string& b) {
    if (a_ == nullptr || !a_->contains(a) || !b_->contains(b)) return expect_same(a, b, "kernel");
    if (!kernels_.emplace(a, b).second) return;
    with_context(str("the kernel {} differs", a),
                 [&] { comparison::compare(a_->at(a), b_->at(b)); });
  }

  void compare_nodes(const Node& a, const Node& b, Renaming& symbols) {
    if (!std::ranges::equal(a.operands, b.operands, same_place)) fail("the operands differ");
    if (a.op.name() != b.op.name()) fail("the types: {} against {}", a.results, b.results);
    if (const auto* invoke = a.op.as<Invoke>()) {
      return compare_callees(*invoke->callee, *b.op.as<Invoke>()->callee);
    }
    symbols.declare(symbols_declared_by(a.op), symbols_declared_by(b.op));
    const Fields x = a.op.fields();
    const Fields y = b.op.fields();
    for (size_t i = 0; i < x.all.size(); ++i) {
      const auto& [name, field] = x.all[i];
      if (name == "name" && a.op.as<Input>() != nullptr) continue;
      if (name == "kernel") {
        compare_kernels(*std::get<std::string*>(field), *std::get<std::string*>(y.all[i].field));
        continue;
      }
      const std::string_view what = name;
      std::visit(
          [&]<class T>(T* own) { compare(*own, *std::get<T*>(y.all[i].field), what, symbols); },
          field);
    }
  }

  template <class T>
  static void compare(const T& a, const T& b, std::string_view what, Renaming& symbols) {
    if constexpr (std::is_same_v<T, Dim> || std::is_same_v<T, Shape>) {
      symbols.compare(a, b, what);
    } else if constexpr (std::is_same_v<T, double>) {
      if (std::bit_cast<uint64_t>(a) != std::bit_cast<uint64_t>(b))
        fail("{}: {} against {}", what, a, b);
    } else if constexpr (std::is_same_v<T, Placement>) {
      if (a != b) fail("the devices differ");
    } else if constexpr (!std::is_same_v<T, Symbols>) {
      expect_same(a, b, what);
    }
  }

  static void compare(const Tensor& a, const Tensor& b, std::string_view /*what*/,
                      Renaming& /*symbols*/) {
    if (a == b) return;
    expect_same(str("{}{}", a.dtype(), a.shape()), str("{}{}", b.dtype(), b.shape()), "the type");
    fail("the elements differ");
  }

  static void compare(const Type& a, const Type& b, std::string_view what, Renaming& symbols) {
    if (a.dtype != b.dtype || a.form != b.form || a.device != b.device) {
      fail("{}: {} against {}", what, a, b);
    }
    symbols.compare(a.shape, b.shape, what);
  }

  static void compare(const std::vector<Type>& a, const std::vector<Type>& b, std::string_view what,
                      Renaming& symbols) {
    if (a.size() != b.size()) fail("{}: {} against {}", what, a, b);
    for (size_t i = 0; i < a.size(); ++i) compare(a[i], b[i], what, symbols);
  }

  void compare(const Regions& a, const Regions& b, std::string_view /*what*/, Renaming& symbols) {
    expect_same(a.size(), b.size(), "the number of regions");
    for (size_t i = 0; i < a.size(); ++i) {
      with_context(str("region {}", i), [&] { compare_bodies(*a[i], *b[i], symbols); });
    }
  }

  const Kernels* a_;
  const Kernels* b_;
  Pairs graphs_;
  Pairs kernels_;
};

}  // namespace

bool same_region(const Function& a, const Function& b) {
  Renaming symbols;
  return !difference_found_by([&] { Comparison().compare_bodies(a, b, symbols); });
}

std::optional<std::string> first_difference(const Module& a, const Module& b) {
  return difference_found_by([&] {
    Comparison comparison(&a.kernels, &b.kernels);
    with_context("graph " + a.main.name, [&] { comparison.compare_main(a.main, b.main); });
    comparison.compare_rest(a, b);
  });
}

}  // namespace lissom::graph
