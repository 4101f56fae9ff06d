#include "schedule/routines/launch.h"

#include "base/str.h"
#include "dim/analysis.h"

namespace lissom::schedule::routines {
namespace {

constexpr int kThreads = 128;
constexpr int64_t kStepsPerTask = 8192;
constexpr int kMostHalvings = 31;

}  // namespace

Lines Lines::along(const Shape& shape, int64_t axis) {
  const std::span<const Dim> sizes = shape;
  return {product(sizes.first(axis)), sizes[axis], product(sizes.subspan(axis + 1))};
}

Lines Launch::size(const Lines& outside) {
  return {size(outside.outer), size(outside.length), size(outside.inner)};
}

Dim Launch::variable(const Dim& outside) {
  sizes_.push_back(outside);
  return kernel().sizes.emplace_back(Dim::symbol(unique_name(str("s{}", sizes_.size() - 1))));
}

kernel::Buffer Launch::reads(std::string_view name, Value value) {
  return array(name, value, kernel::Scope::Input);
}

kernel::Buffer Launch::writes(std::string_view name, Value value) {
  return array(name, value, kernel::Scope::Output);
}

kernel::Buffer Launch::array(std::string_view name, Value value, kernel::Scope scope) {
  arguments_.push_back(value);
  const DType dtype = storage_type(value.dtype());
  const Dim count = variable(kernel::span_of(value.shape(), row_major_strides(value.shape())));
  return parameter({std::string(name), dtype, {count}, {1}, scope, size_of(dtype)});
}

void Launch::run_workers(const Shape& extents, const Dim& steps,
                         const std::function<void(const Shape& at)>& work) {
  const Dim count = product(extents);
  if (count == 0) return;
  const auto run_one = [&](const Dim& number) {
    work(delinearize(bind_index("worker", number, count), extents));
  };
  if (site_.target.is_gpu()) {
    const Dim block = grid_index("block", ceil_div(count, kThreads));
    const Dim number = block * kThreads + thread_index(kThreads);
    if (site_.target.has_dependent_launch()) {
      run("wait_for_previous");
      run("release_next");
    }
    when(less(number, count), [&] { run_one(number); });
  } else {
    const Dim share = max(kStepsPerTask / max(steps, 1), 1);
    const Dim first = bind("first", grid_index("task", ceil_div(count, share)) * share);
    loop("turn", min(share, count - first), [&](const Dim& turn) { run_one(first + turn); });
  }
  const std::string name = site_.add_kernel(static_cast<Builder&&>(*this).finish());
  site_.build.add(graph::Call{name, sizes_}, arguments_);
}

void Launch::when_true(const Expr& condition, const std::function<void()>& then) {
  when(bind("holds", condition, {0, 1}), then);
}

Dim Launch::bisect(const Expr& low, const Expr& high,
                   const std::function<Expr(const Dim&)>& holds) {
  const Cell first(*this, "low", low);
  const Cell end(*this, "high", high);
  const auto is_open = [&] { return apply(kernel::Function::Less, {first.get(), end.get()}); };
  const auto halve = [&] {
    const Dim middle = as_index("sum", first.get() + end.get()) / 2;
    const Expr is_past = let("past", holds(middle));
    first.set(select(is_past, first.get(), kernel::size(middle + 1)));
    end.set(select(is_past, kernel::size(middle), end.get()));
  };
  when_true(is_open(), [&] {
    loop("halving", kMostHalvings, [&](const Dim& /*step*/) { when_true(is_open(), halve); });
  });
  return as_index("found", first.get());
}

Cell::Cell(Launch& launch, std::string_view name, const Expr& first)
    : launch_(launch),
      buffer_(launch.allocate(name, first.type().dtype, {1}, kernel::Scope::Local)) {
  set(first);
}

}  // namespace lissom::schedule::routines
