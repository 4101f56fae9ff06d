#include "graph/routines.h"

#include "base/error.h"
#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"

namespace lissom::graph {
namespace {

using kernel::Reducer;

// Gathering from the places' own numbers wraps and checks each index, and is never stored.
Value places_of(Builder& build, Value x, std::vector<Value> indices) {
  if (std::ssize(indices) > x.rank()) fail("{} has fewer than {} axes", x.type(), indices.size());
  const Shape leading(x.shape().begin(), x.shape().begin() + std::ssize(indices));
  indices.insert(indices.begin(), reshape(build, build(Iota{product(leading)}), leading));
  return build(Gather{0}, std::move(indices));
}

}  // namespace

Value scan(Builder& build, Value x, const Scan& how) {
  if (is_coded(x.dtype())) fail("expected numbers, got {}", x.type());
  return cast(build, build(how, {cast(build, x, compute_type(x.dtype()))}), x.dtype());
}

Value scatter(Builder& build, Value x, const std::vector<Value>& indices, Value updates,
              std::optional<Reducer> reducer, bool is_distinct) {
  Scatter how = {.axes = std::ssize(indices),
                 .reduces = reducer.has_value(),
                 .reducer = reducer.value_or(Reducer::Sum),
                 .is_distinct = is_distinct};
  if (updates.dtype() != x.dtype()) fail("cannot update {} with {}", x.type(), updates.type());
  if (reducer && is_coded(x.dtype())) fail("updates of {} cannot be reduced", x.dtype());
  DType dtype = reducer ? compute_type(x.dtype()) : x.dtype();
  if (reducer && dtype == DType::Bool) {
    dtype = DType::U8;
    if (reducer == Reducer::Sum) how.reducer = Reducer::Max;  // A byte's sum would wrap around.
  }
  const Value result = build(
      how, {cast(build, x, dtype), places_of(build, x, indices), cast(build, updates, dtype)});
  return cast(build, result, x.dtype());
}

}  // namespace lissom::graph
