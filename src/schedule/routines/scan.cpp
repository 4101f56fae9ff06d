// A CPU runs through a strip of neighbouring lines in order. A GPU cuts each line into chunks: one
// kernel finds their totals, and the next starts each chunk from the totals before it.
#include <limits>

#include "schedule/routines/routines.h"

namespace lissom::schedule::routines {
namespace {

using kernel::Buffer;
using kernel::Function;
using kernel::Reducer;

constexpr int64_t kShortestChunk = 64;
constexpr int64_t kMostChunks = 2048;
constexpr int64_t kWidestStrip = 1024;  // Narrower ones would defeat the prefetcher.

// The totals so far of a strip of lines.
class Totals {
 public:
  Totals(Launch& launch, const graph::Scan& op, DType dtype, int64_t room = 1, const Dim& lines = 1)
      : launch_(launch),
        op_(op),
        totals_(launch.allocate("totals", dtype, {room}, kernel::Scope::Local)) {
    const Expr nothing = identity(op.of_logarithms ? Reducer::Max : op.reducer, {dtype});
    launch.loop("line", lines, [&](const Dim& line) { launch.store(totals_, {line}, nothing); });
  }

  Expr get(const Dim& line = 0) const { return launch_.let("total", load(totals_, {line})); }
  void add(const Expr& term, const Dim& line = 0) const {
    launch_.store(totals_, {line},
                  op_.of_logarithms ? add_logarithms(get(line), launch_.let("term", term))
                                    : combine(op_.reducer, get(line), term));
  }

 private:
  Expr add_logarithms(const Expr& a, const Expr& b) const {
    const Expr top = launch_.let("top", apply(Function::Max, {a, b}));
    const Expr ratio = apply(Function::Exp, {apply(Function::Min, {a, b}) - top});
    const Expr infinity = constant(a.type(), std::numeric_limits<double>::infinity());
    const Expr is_finite = apply(Function::Less, {apply(Function::Abs, {top}), infinity});
    return select(is_finite, top + apply(Function::Log1p, {ratio}), top);
  }

  Launch& launch_;
  const graph::Scan& op_;
  Buffer totals_;
};

// The offset of the element that the scan comes to at this step.
Dim offset_at(const graph::Scan& op, const Lines& lines, const Shape& worker, const Dim& step) {
  return lines.offset(worker[0], op.is_reversed ? lines.length - 1 - step : step, worker[2]);
}

// Of all chunks but the last.
Value add_up_chunks(const Site& site, const graph::Scan& op, Value x, const Dim& chunk_length,
                    const Lines& chunks) {
  const Value totals = site.alloc(x.dtype(), {chunks.outer, chunks.length, chunks.inner});
  Launch launch(site, "scan_totals");
  const Buffer in = launch.reads("in", x);
  const Buffer out = launch.writes("out", totals);
  const Lines lines = launch.size(Lines::along(x.shape(), op.axis));
  const Lines sums = {lines.outer, launch.size(chunks.length), lines.inner};
  const Dim length = launch.size(chunk_length);
  launch.run_workers({sums.outer, sums.length, sums.inner}, length, [&](const Shape& at) {
    const Totals total(launch, op, x.dtype());
    launch.loop("i", length, [&](const Dim& i) {
      total.add(load(in, {offset_at(op, lines, at, at[1] * length + i)}));
    });
    launch.store(out, {sums.offset(at[0], at[1], at[2])}, total.get());
  });
  return totals;
}

}  // namespace

Value scan(const Site& site, const graph::Scan& op, Value x) {
  const Value result = site.alloc(x.dtype(), x.shape());
  const Lines whole = Lines::along(x.shape(), op.axis);
  const bool is_cut = site.target.is_gpu() && whole.length.range().max > kShortestChunk;
  const Dim chunk_length =
      is_cut ? max(ceil_div(whole.length, kMostChunks), kShortestChunk) : whole.length;
  const Dim earlier_chunks = is_cut ? max(whole.length - 1, 0) / chunk_length : 0;

  Launch launch(site, "scan");
  const Buffer in = launch.reads("in", x);
  const Buffer out = launch.writes("out", result);
  Buffer totals;
  if (is_cut) {
    const Lines chunks = {whole.outer, earlier_chunks, whole.inner};
    totals = launch.reads("totals", add_up_chunks(site, op, x, chunk_length, chunks));
  }
  const Lines lines = launch.size(whole);
  const Lines sums = {lines.outer, launch.size(earlier_chunks), lines.inner};
  const Dim length = is_cut ? launch.size(chunk_length) : lines.length;
  const int64_t strip = site.target.is_gpu() || whole.inner == 1 ? 1 : kWidestStrip;
  const Shape workers = {lines.outer, sums.length + 1, ceil_div(lines.inner, strip)};
  launch.run_workers(workers, length * min(lines.inner, strip), [&](const Shape& at) {
    const Shape corner = {at[0], at[1], at[2] * strip};
    const Dim width = strip == 1 ? 1 : launch.bind("width", min(lines.inner - corner[2], strip));
    const Totals total(launch, op, x.dtype(), strip, width);
    launch.loop("chunk", at[1], [&](const Dim& chunk) {
      total.add(load(totals, {sums.offset(at[0], chunk, at[2])}));
    });
    const Dim first = at[1] * length;
    launch.loop("i", min(length, lines.length - first), [&](const Dim& i) {
      launch.loop("line", width, [&](const Dim& line) {
        const Dim offset = offset_at(op, lines, corner, first + i) + line;
        if (op.is_exclusive) launch.store(out, {offset}, total.get(line));
        total.add(load(in, {offset}), line);
        if (!op.is_exclusive) launch.store(out, {offset}, total.get(line));
      });
    });
  });
  return result;
}

}  // namespace lissom::schedule::routines
