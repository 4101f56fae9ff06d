// Compares the parts of two modules, whose symbols and buffers may have different names.
#pragma once

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/graph.h"

namespace lissom::graph {

// Whether they do the same, given that the symbols around them are the same.
bool same_region(const Function& a, const Function& b);

namespace comparison {

// A comparison ends by throwing an Error, to whose message each level adds its part of the path.
template <class T>
void expect_same(const T& a, const T& b, std::string_view what) {
  if (a != b) fail("{}: {} against {}", what, a, b);
}

// What the first module calls the symbols of the second.
class Renaming {
 public:
  void declare(const Dim& a, const Dim& b);
  void declare(const Shape& a, const Shape& b);
  void compare(const Dim& a, const Dim& b, std::string_view what) const;
  void compare(const Shape& a, const Shape& b, std::string_view what) const;

 private:
  Bindings names_;  // Only of those that differ.
};

void compare(const kernel::Kernel& a, const kernel::Kernel& b);

}  // namespace comparison
}  // namespace lissom::graph
