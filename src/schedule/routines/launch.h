// Kernels for any device, written as what one of many independent workers does with scalars.
#pragma once

#include "graph/builder.h"
#include "graph/ops/storage.h"
#include "kernel/builder.h"
#include "kernel/target.h"

namespace lissom::schedule::routines {

using graph::Value;
using kernel::Expr;

// Where kernels and their calls go.
struct Site {
  graph::Builder& build;
  const kernel::Target& target;
  std::function<std::string(const kernel::Kernel&)> add_kernel;  // Gives the name to call it by.
  graph::Placement device;

  Value alloc(DType dtype, Shape shape) const {
    return build(graph::Alloc{dtype, std::move(shape), device});
  }
};

// A tensor as `outer` matrices, each with `length` rows of `inner` elements. Its lines are their
// columns.
struct Lines {
  static Lines along(const Shape& shape, int64_t axis);
  Dim offset(const Dim& matrix, const Dim& row, const Dim& column) const {
    return (matrix * length + row) * inner + column;
  }

  Dim outer;
  Dim length;
  Dim inner;
};

// One kernel and its call.
class Launch : public kernel::Builder {
 public:
  Launch(const Site& site, std::string name) : Builder(std::move(name), {}), site_(site) {}

  // A size of the graph, as the kernel sees it.
  Dim size(const Dim& outside) { return outside.is_constant() ? outside : variable(outside); }
  Lines size(const Lines& outside);
  // The same, but even a constant is passed, so that launches that differ in it share a kernel.
  Dim variable(const Dim& outside);

  // A stored value, as a flat array. One that is written may also be read.
  kernel::Buffer reads(std::string_view name, Value value);
  kernel::Buffer writes(std::string_view name, Value value);

  // Ends the kernel with a worker for each index within `extents`, and calls it. A worker takes
  // about `steps` steps.
  void run_workers(const Shape& extents, const Dim& steps,
                   const std::function<void(const Shape& at)>& work);

  void when_true(const Expr& condition, const std::function<void()>& then);
  // A loaded or computed integer as an index.
  Dim as_index(std::string_view name, const Expr& value) { return bind(name, value, kSizeRange); }
  // The first index in [low, high) at which a condition holds that then goes on holding, or `high`.
  // There are at most 2^30 of them.
  Dim bisect(const Expr& low, const Expr& high, const std::function<Expr(const Dim&)>& holds);

 private:
  kernel::Buffer array(std::string_view name, Value value, kernel::Scope scope);

  const Site& site_;
  std::vector<Value> arguments_;
  Shape sizes_;
};

// A worker's variable.
class Cell {
 public:
  Cell(Launch& launch, std::string_view name, const Expr& first);
  Expr get() const { return launch_.let("now", load(buffer_, {0})); }
  void set(const Expr& value) const { launch_.store(buffer_, {0}, value); }

 private:
  Launch& launch_;
  kernel::Buffer buffer_;
};

}  // namespace lissom::schedule::routines
