// The updates of one element are always made by one worker and in their order, so that results
// repeat bit for bit. A GPU sorts the updates by their places to bring those together.
#include "schedule/routines/routines.h"

namespace lissom::schedule::routines {
namespace {

using kernel::Buffer;
using kernel::Function;

constexpr int64_t kColumnsPerTask = 1024;

void copy(const Site& site, Value from, Value to) {
  Launch launch(site, "copy");
  const Buffer in = launch.reads("in", from);
  const Buffer out = launch.writes("out", to);
  launch.run_workers({launch.size(from.type().count())}, 1,
                     [&](const Shape& at) { launch.store(out, at, load(in, at)); });
}

// The result and the updates are both matrices with rows of `width_` elements.
class Scatterer {
 public:
  Scatterer(const Site& site, const graph::Scatter& op, Value result, Value places, Value updates)
      : site_(site),
        op_(op),
        places_(places),
        launch_(site, "scatter"),
        out_(launch_.writes("out", result)),
        updates_(launch_.reads("updates", updates)),
        count_(launch_.size(places.type().count())),
        rows_(launch_.size(product(std::span(result.shape()).first(op.axes)))),
        width_(launch_.size(product(std::span(result.shape()).subspan(op.axes)))) {}

  void in_order() {
    const Buffer places = launch_.reads("places", places_);
    const Dim pieces = ceil_div(width_, kColumnsPerTask);
    launch_.run_workers({pieces}, count_ * min(width_, kColumnsPerTask), [&](const Shape& at) {
      const Dim first = at[0] * kColumnsPerTask;
      launch_.loop("update", count_, [&](const Dim& update) {
        if_inside(load(places, {update}), [&](const Dim& row) {
          launch_.loop("column", min(width_ - first, kColumnsPerTask),
                       [&](const Dim& column) { make(update, row, first + column); });
        });
      });
    });
  }

  void all_at_once() {
    const Buffer places = launch_.reads("places", places_);
    launch_.run_workers({count_, width_}, 1, [&](const Shape& at) {
      if_inside(load(places, {at[0]}), [&](const Dim& row) { make(at[0], row, at[1]); });
    });
  }

  // The worker of the last update of each place makes all of them.
  void by_place() {
    const Dim count = places_.type().count();
    const Sorted sorted = sort_lines(site_, places_, {1, count, 1}, count, false);
    const Buffer places = launch_.reads("places", sorted.keys);
    const Buffer order = launch_.reads("order", sorted.indices);
    const Dim start = launch_.size(sorted.start);
    launch_.run_workers({count_, width_}, 1, [&](const Shape& at) {
      const Dim own = launch_.bind("own", at[0]);
      const Expr place = launch_.let("place", load(places, {start + own}));
      const auto is_same = [&](const Dim& other) {
        const Dim exists = less_equal(0, other) * less(other, count_);
        const Expr is_equal =
            apply(Function::Equal, {place, load(places, {start + other}, 1, exists)});
        return apply(Function::And, {kernel::holds(exists), is_equal});
      };
      const auto make_all = [&](const Dim& row) {
        const Dim first = op_.reduces ? first_of_run(own, is_same) : own;
        launch_.loop("i", own - first + 1, [&](const Dim& i) {
          make(launch_.as_index("update", load(order, {start + first + i})), row, at[1]);
        });
      };
      launch_.when_true(apply(Function::Not, {is_same(own + 1)}),
                        [&] { if_inside(place, make_all); });
    });
  }

 private:
  Dim first_of_run(const Dim& last, const std::function<Expr(const Dim&)>& is_same) {
    const Expr end = kernel::size(last);
    return launch_.bisect(select(is_same(last - 1), kernel::size(0), end), end, is_same);
  }

  void if_inside(const Expr& place, const std::function<void(const Dim& row)>& then) {
    const Expr row = launch_.let("place", cast(place, DType::I64));
    launch_.when_true(apply(Function::And, {apply(Function::LessEqual, {kernel::size(0), row}),
                                            apply(Function::Less, {row, kernel::size(rows_)})}),
                      [&] { then(launch_.as_index("row", row)); });
  }

  void make(const Dim& update, const Dim& row, const Dim& column) {
    const Dim to = row * width_ + column;
    const Expr value = load(updates_, {update * width_ + column});
    launch_.store(out_, {to}, op_.reduces ? combine(op_.reducer, load(out_, {to}), value) : value);
  }

  const Site& site_;
  const graph::Scatter& op_;
  Value places_;
  Launch launch_;
  Buffer out_;
  Buffer updates_;
  Dim count_;  // Of the updates' rows.
  Dim rows_;
  Dim width_;
};

}  // namespace

Value scatter(const Site& site, const graph::Scatter& op, Value x, Value places, Value updates) {
  const Value result = site.alloc(x.dtype(), x.shape());
  copy(site, x, result);
  if (updates.type().count() == 0) return result;
  Scatterer scatterer(site, op, result, places, updates);
  if (!site.target.is_gpu()) {
    scatterer.in_order();
  } else if (op.is_distinct || places.type().count() == 1) {
    scatterer.all_at_once();
  } else {
    scatterer.by_place();
  }
  return result;
}

}  // namespace lissom::schedule::routines
