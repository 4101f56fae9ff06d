#include "schedule/cpu/narrow/staging.h"

#include <algorithm>
#include <bit>

#include "schedule/cpu/hooks.h"
#include "schedule/cpu/vectors.h"

namespace lissom::schedule::cpu {

using kernel::Buffer;
using kernel::Expr;

namespace {

constexpr int kLineBytes = 64;

Dim groups_of(const Multiplier& by, const Contraction& c) {
  return ceil_div(c.k.size(), by.step) * (by.step / by.group);
}

// For a factor in which the members of a group are neighbours already.
void pack_by_column(Loops& loops, const Contraction& c, const Multiplier& by, const Access& b,
                    Bindings at, const Dim& first_column, const Buffer& to, const Dim& start) {
  loops.loop("column", by.tile.columns(), [&](const Dim& column) {
    c.n.bind(first_column + column, at);
    c.k.bind(0, at);
    const Dim source = loops.bind("source", recombine(substitute(b.offset, at)));
    loops.loop("group", groups_of(by, c), [&](const Dim& group) {
      const Dim k = group * by.group;
      const Dim exists = less(first_column + column, c.n.size()) * less(k, c.k.size());
      loops.store(to, {start + (group * by.tile.columns() + column) * by.group},
                  kernel::load(loops.flat(b.buffer), {source + k}, by.group, exists));
    });
  });
}

}  // namespace

Dim stride_of_rows(const Multiplier& by, const Dim& depth) {
  const int line = kLineBytes / size_of(by.row_type);
  return (ceil_div(depth, line) / 2 * 2 + 1) * line;
}

RowCopier::RowCopier(Loops& loops, const Contraction& c, const FilledAccess& a,
                     const Multiplier& by)
    : loops_(loops), c_(c), a_(a), by_(by) {
  const Expr fill = a.fill ? Evaluator(loops, {}).value(a.fill) : kernel::constant(c.a.type(), 0);
  fill_ = loops.let("fill", converted(fill));
}

Expr RowCopier::converted(const Expr& elements) const {
  const Expr factor = is_float(by_.row_type) ? cast(elements, c_.a.type().dtype) : elements;
  const Expr staged = cast(factor, by_.row_type);
  return shifts_sign() ? staged + kernel::integer({DType::U8}, -INT8_MIN) : staged;
}

void RowCopier::copy(Bindings at, const Dim& row, const Buffer& to, const Dim& start) {
  c_.m.bind(loops_.bind_index("row", row, c_.m.size()), at);
  const Dim depth = c_.k.size();
  // The panel's zeros cancel any integer, but not a NaN.
  if (is_float(by_.row_type) && !is_multiple(depth, by_.step)) {
    loops_.store(to, {start + depth / by_.step * by_.step},
                 kernel::constant({by_.row_type, by_.step}, 0));
  }
  if (a_.condition == 1) return copy_runs(at, true, to, start);
  for (const Dim& index : c_.m.indices) {
    at[index] = loops_.bind_index("at", at[index], index.extent());
  }
  const std::optional<Dim> inside =
      c_.m.indices.empty() ? std::nullopt : throughout(a_.condition, c_.k, c_.m.indices.back(), 1);
  loops_.when(
      substitute(inside.value_or(0), at), [&] { copy_runs(at, true, to, start); },
      [&] { copy_runs(at, false, to, start); });
}

// How many of the last axes of k lie in one piece, which is either all padding or has none.
size_t RowCopier::axes_in_a_run(bool is_inside) const {
  size_t count = 0;
  Dim length = 1;
  for (auto axis = c_.k.indices.rbegin(); axis != c_.k.indices.rend(); ++axis, ++count) {
    if (stride_of(a_.offset, *axis) != length) break;
    if (!is_inside && depends_on(a_.condition, *axis)) break;
    length *= axis->extent();
  }
  return count;
}

void RowCopier::copy_runs(const Bindings& at, bool is_inside, const Buffer& to, const Dim& start) {
  const auto split = c_.k.indices.end() - static_cast<ptrdiff_t>(axes_in_a_run(is_inside));
  const Axes taps = {{c_.k.indices.begin(), split}};
  const Axes run = {{split, c_.k.indices.end()}};
  loop_over(loops_, taps, [&](Bindings tap) {
    const Dim place = start + linearize(substitute(taps.indices, tap), taps.extents()) * run.size();
    tap.insert(at.begin(), at.end());
    for (const Dim& index : run.indices) tap[index] = 0;
    const auto from_image = [&] {
      const Dim source = loops_.bind("source", recombine(substitute(a_.offset, tap)));
      write_run(to, place, run.size(), [&](const Dim& first, int lanes, const Dim& count) {
        return converted(kernel::load(loops_.flat(a_.buffer), {source + first}, lanes, 1, count));
      });
    };
    const auto from_padding = [&] {
      write_run(to, place, run.size(),
                [&](const Dim&, int lanes, const Dim&) { return splat(fill_, lanes); });
    };
    loops_.when(is_inside ? 1 : substitute(a_.condition, tap), from_image, from_padding);
  });
}

void RowCopier::write_run(const Buffer& to, const Dim& start, const Dim& length,
                          const Piece& piece) {
  int width = loops_.target().vector_bytes / size_of(by_.row_type);
  const auto write = [&](const Dim& first, const Dim& count) {
    loops_.store(to, {start + first}, piece(first, width, count), 1, count);
  };
  if (!length.is_constant()) {
    return for_each_vector(loops_, length, width, [&](const Dim& position, const Lanes& lanes) {
      write(substitute(position, {{lanes.index, 0}}), lanes.count);
    });
  }
  // A last vector that overlaps the one before it needs no mask.
  const int64_t count = length.value();
  if (count == 0) return;
  width = static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(width, count)));
  loops_.loop("vector", count / width, [&](const Dim& vector) { write(vector * width, width); });
  if (count % width != 0) write(count - width, width);
}

void pack_panel(Loops& loops, const Contraction& c, const Multiplier& by, const Bindings& at,
                const Dim& first_column, const Buffer& to, const Dim& start) {
  const std::optional<Access> b = as_access(c.b);
  if (b && b->condition == 1 && b->buffer->dtype == by.panel_type && c.k.indices.size() == 1 &&
      stride_of(b->offset, c.k.indices[0]) == 1 && is_multiple(c.k.size(), by.group)) {
    return pack_by_column(loops, c, by, *b, at, first_column, to, start);
  }
  const Tile& tile = by.tile;
  std::vector<int> interleaved(static_cast<size_t>(tile.lanes) * by.group);
  for (int i = 0; i < std::ssize(interleaved); ++i) {
    interleaved[i] = i % by.group * tile.lanes + i / by.group;
  }
  loops.loop("group", groups_of(by, c), [&](const Dim& group) {
    loops.loop("vector", tile.vectors, [&](const Dim& vector) {
      std::vector<Expr> lines;
      for (int member = 0; member < by.group; ++member) {
        const Dim k = group * by.group + member;
        Point point = vector_along(c.n, first_column + vector * tile.lanes, tile.lanes, at);
        c.k.bind(k, point.axes);
        point.guard *= less(k, c.k.size());
        lines.push_back(loops.let("line", cast(Evaluator(loops, point).value(c.b), by.panel_type)));
      }
      loops.store(to, {start + (group * tile.columns() + vector * tile.lanes) * by.group},
                  kernel::shuffle(lines, interleaved));
    });
  });
}

}  // namespace lissom::schedule::cpu
