// The rules of simplify(). A rule sees one value, whose operands are already simplified, and
// gives an equal value of the same type, or nothing if it does not apply.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "graph/builder.h"

namespace lissom::passes {

// A builder that simplifies each node as it is made. The nodes that it replaces are left dead.
class Rewriter {
 public:
  explicit Rewriter(graph::Builder& build) : build_(build) {}
  graph::Value operator()(graph::Op op, std::vector<graph::Value> operands = {});
  graph::Builder& builder() { return build_; }

 private:
  graph::Value apply_rules(const graph::Value& value);

  graph::Builder& build_;
  int depth_ = 0;
};

struct Rule {
  std::string_view name;
  std::function<graph::Value(Rewriter& make, const graph::Value& value)> apply;
};

// A rule for the values that one primitive makes.
template <class T>
auto on(graph::Value (*apply)(Rewriter&, const T&, const graph::Value&)) {
  return [apply](Rewriter& make, const graph::Value& value) {
    const T* op = value.made_by<T>();
    return op != nullptr ? apply(make, *op, value) : graph::Value{};
  };
}

// Each in the file of that name. They are tried in this order, and the first that applies wins.
std::vector<Rule> broadcast_rules();
std::vector<Rule> constant_rules();
std::vector<Rule> view_rules();
std::vector<Rule> assemble_rules();
std::vector<Rule> arithmetic_rules();
std::vector<Rule> index_rules();

}  // namespace lissom::passes
