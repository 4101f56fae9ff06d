// A thread first works out its rows, in f32 and with any norm applied. Then it streams through its
// strips of the matrix, which lie end to end, and meets each with all the rows.
#include "schedule/gemv.h"

#include <algorithm>
#include <cmath>

#include "schedule/cpu/decoding.h"
#include "schedule/cpu/hooks.h"
#include "schedule/cpu/strips.h"
#include "schedule/cpu/tile.h"
#include "schedule/cpu/vectors.h"
#include "schedule/generic.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Scope;

constexpr kernel::Type kVector = {DType::F32, kStrip};
constexpr int64_t kRowsInBand = 16;
constexpr int64_t kLeastTaskBytes = 8 << 10;
constexpr int kSumsInFlight = 4;  // In registers.
constexpr int kLineBytes = 64;
constexpr int kStreams = 4;
constexpr int kLinesAhead = 16;  // Of each stream.

class GemvWriter {
 public:
  GemvWriter(const Task& task, Gemv gemv)
      : g_(std::move(gemv)),
        loops_(task, g_.codes ? "gemv_codes" : "gemv"),
        span_(g_.codes ? static_cast<int>(std::min<int64_t>(g_.codes->block, Gemv::kPanel)) : 8),
        tallest_(std::min(task.target.registers / 2 * task.target.vector_bytes / kLineBytes, 8)) {
    matrix_ = g_.codes ? loops_.flat(g_.codes->words)
                       : loops_.add_constant("strips", pack_strips(task, g_.whole));
  }

  Scheduled write() && {
    const int64_t strips = divide_up(g_.n.size().value(), kStrip);
    const int64_t in_task = divide_up(kLeastTaskBytes, strip_size() * size_of(matrix_->dtype));
    const Piece own =
        piece_of(loops_, loops_.grid_index("strips", divide_up(strips, in_task)), in_task, strips);
    band_ = piece_of(loops_, loops_.grid_index("band", ceil_div(g_.m.size(), kRowsInBand)),
                     kRowsInBand, g_.m.size());
    allocate();
    loops_.when(1 - follows_sibling(loops_),
                [&] { loops_.loop("row", band_.count, [&](const Dim& row) { prepare(row); }); });
    loops_.loop("strip", own.count, [&](const Dim& strip) {
      const Dim first = loops_.bind_index("number", own.first + strip, strips) * kStrip;
      loops_.loop("dot", std::ssize(g_.dots), [&](const Dim& dot) {
        const Dim column = lissom::select(dot, g_.column_at(g_.dots.back(), first),
                                          g_.column_at(g_.dots[0], first));
        multiply_band(loops_.bind("source", column / kStrip), dot);
      });
      loops_.loop("row", band_.count, [&](const Dim& row) { finish_row(row, first); });
    });
    return std::move(loops_).finish();
  }

 private:
  int64_t strip_size() const { return g_.depth() / (g_.codes ? g_.codes->per_word() : 1) * kStrip; }

  void allocate() {
    const auto shared = [&](std::string_view name, int64_t length) {
      return loops_.allocate(name, DType::F32, {kRowsInBand, length}, Scope::Shared);
    };
    // The padding keeps the rows of a tile out of one set of the cache.
    rows_ = shared("rows", divide_up(g_.depth(), kStrip) * kStrip + kCacheLine);
    if (!g_.statistics.empty()) statistics_ = shared("statistics", std::ssize(g_.statistics));
    if (g_.codes) span_sums_ = shared("span_sums", g_.depth() / span_);
    results_ = shared("results", std::ssize(g_.dots) * kStrip);
  }

  Bindings axes_of(const Dim& row) {
    Bindings at;
    g_.m.bind(loops_.bind_index("m", band_.first + row, g_.m.size()), at);
    return at;
  }

  // It knows the row's first `known` statistics.
  Evaluator evaluator(Point point, const Dim& row, size_t known) {
    Evaluator result(loops_, std::move(point));
    for (int i = 0; i < known; ++i) result.provide(g_.statistics[i], load(statistics_, {row, i}));
    return result;
  }

  void prepare(const Dim& row) {
    const Bindings at = axes_of(row);
    const auto each_vector = [&](const Dim& index, size_t known, const auto& use) {
      for_each_vector(loops_, g_.depth(), kStrip, [&](const Dim& position, const Lanes& lanes) {
        Point point = {at, lanes};
        point.axes[index] = position;
        Evaluator values = evaluator(point, row, known);
        use(values, substitute(position, {{lanes.index, 0}}));
      });
    };
    for (int i = 0; i < g_.statistics.size(); ++i) {
      const Expr& node = g_.statistics[i];
      const Buffer total = loops_.allocate("total", DType::F32, {kStrip}, Scope::Local);
      loops_.store(total, {0}, identity(node->reducer, kVector));
      each_vector(node->dims[0], i, [&](Evaluator& values, const Dim& /*first*/) {
        const Expr term = values.value(term_of(node));
        loops_.store(total, {0}, combine(node->reducer, load(total, {0}, kStrip), term));
      });
      loops_.store(statistics_, {row, i},
                   reduce_lanes(loops_, node->reducer, load(total, {0}, kStrip)));
    }
    each_vector(g_.k, g_.statistics.size(), [&](Evaluator& values, const Dim& first) {
      loops_.store(rows_, {row, first}, cast(values.value(g_.a), DType::F32));
    });
    if (g_.codes) prepare_for_codes(row);
  }

  // A code is masked where it lies in its word, and its term is divided to make up for that. Only
  // the last is shifted, since it holds the sign. Zeros are taken off a whole span at once.
  void prepare_for_codes(const Dim& row) {
    const int per_word = g_.codes->per_word();
    std::vector<Expr> factors;
    factors.reserve(span_);
    for (int i = 0; i < span_; ++i) {
      const int place = i % per_word == per_word - 1 ? 0 : i % per_word * g_.codes->bits;
      factors.push_back(kernel::constant({}, std::ldexp(1, -place)));
    }
    loops_.loop("span", g_.depth() / span_, [&](const Dim& span) {
      const Expr terms = loops_.let("terms", load(rows_, {row, span * span_}, span_));
      loops_.store(span_sums_, {row, span}, reduce_lanes(loops_, kernel::Reducer::Sum, terms));
      loops_.store(rows_, {row, span * span_}, terms * join_lanes(factors));
    });
  }

  Expr code_in(const Expr& words, int number) const {
    const int bits = g_.codes->bits;
    const auto with = [&](Function function, int64_t value) {
      return apply(function, {words, kernel::integer({DType::U32}, value)});
    };
    const Expr code = number == g_.codes->per_word() - 1
                          ? with(Function::ShiftRight, 32 - bits)
                          : with(Function::And, int64_t{(1 << bits) - 1} << number * bits);
    return cast(cast(code, DType::I32), DType::F32);
  }

  void multiply_band(const Dim& strip, const Dim& dot) {
    loops_.loop("tile", ceil_div(band_.count, tallest_), [&](const Dim& tile) {
      const std::function<void(int)> with_height = [&](int height) {
        loops_.when(
            height == 1 ? 1 : less(height / 2, band_.count - tile * tallest_),
            [&] { multiply(strip, dot, tile * tallest_, height); },
            [&] { with_height(height / 2); });
      };
      with_height(tallest_);
    });
  }

  // Rows past the end repeat the last one.
  void multiply(const Dim& strip, const Dim& dot, const Dim& first_row, int height) {
    Shape rows;
    for (int i = 0; i < height; ++i) {
      rows.push_back(loops_.bind("own", min(first_row + i, band_.count - 1)));
    }
    const int registers = height * kLineBytes / loops_.target().vector_bytes;
    const int copies = std::max(kSumsInFlight / registers, 1);
    const int kept = g_.codes ? height : height * copies;
    const Buffer totals = loops_.allocate("totals", DType::F32, {kept, kStrip}, Scope::Local);
    for (int i = 0; i < kept; ++i) loops_.store(totals, {i, 0}, kernel::constant(kVector, 0));

    loops_.loop("span", g_.depth() / span_, [&](const Dim& span) {
      std::vector<Expr> sums(static_cast<size_t>(height) * copies, kernel::constant(kVector, 0));
      for (int i = 0; !g_.codes && i < kept; ++i) sums[i] = load(totals, {i, 0}, kStrip);
      g_.codes ? add_codes(strip, span, rows, sums) : add_floats(strip, span, rows, sums);
      if (g_.codes) sums = scaled(strip, span, rows, sums, totals);
      for (int i = 0; i < kept; ++i) loops_.store(totals, {i, 0}, sums[i]);
    });
    for (int i = 0; i < height; ++i) {
      Expr total = load(totals, {i, 0}, kStrip);
      for (int j = i + height; j < kept; j += height) total = total + load(totals, {j, 0}, kStrip);
      loops_.store(results_, {first_row + i, dot * kStrip}, total);
    }
  }

  // The sums are by copy and row, and the terms of a span take turns among the copies.
  void add_term(int number, const Dim& k, Expr weights, const Shape& rows,
                std::vector<Expr>& sums) {
    weights = loops_.let("weights", weights);
    for (size_t i = 0; i < rows.size(); ++i) {
      Expr& sum = sums[(number * rows.size() + i) % sums.size()];
      sum = loops_.let("sum", fma(load(rows_, {rows[i], k}), weights, sum));
    }
  }

  // A core gets more from memory in several streams, so a span has terms from each part of the
  // strip. A stream goes on in the same part of the next strip.
  void add_floats(const Dim& strip, const Dim& span, const Shape& rows, std::vector<Expr>& sums) {
    const int64_t part = g_.depth() / kStreams;
    const int line = kLineBytes / (kStrip * size_of(matrix_->dtype));  // In terms, as is the next.
    const int ahead = kLinesAhead * line;
    const Dim first = span * (span_ / kStreams);
    const Dim later =
        loops_.bind("later", ahead + less_equal(part, first + ahead) * (g_.depth() - part));
    for (int i = 0; i < span_; ++i) {
      const Dim k = i % kStreams * part + first + i / kStreams;
      const Dim at = strip * strip_size() + k * kStrip;
      if (i / kStreams % line == 0) fetch_line(loops_, matrix_, at + later * kStrip);
      add_term(i, k, cast(load(matrix_, {at}, kStrip), DType::F32), rows, sums);
    }
  }

  void add_codes(const Dim& strip, const Dim& span, const Shape& rows, std::vector<Expr>& sums) {
    const int per_word = g_.codes->per_word();
    for (int first = 0; first < span_; first += per_word) {
      const Dim at = strip * strip_size() + (span * span_ + first) / per_word * kStrip;
      fetch_line(loops_, matrix_, at + 2 * kLinesAhead * kStrip);
      const Expr words = loops_.let("words", load(matrix_, {at}, kStrip));
      for (int i = first; i < first + per_word; ++i) {
        add_term(i, span * span_ + i, code_in(words, i - first), rows, sums);
      }
    }
  }

  // Gives the new totals.
  std::vector<Expr> scaled(const Dim& strip, const Dim& span, const Shape& rows,
                           const std::vector<Expr>& sums, const Buffer& totals) {
    const Codes& codes = *g_.codes;
    const Dim at = (strip * codes.scales->shape[1] + span * span_ / codes.block) * kStrip;
    const auto read = [&](const Buffer& numbers) {
      fetch_line(loops_, loops_.flat(numbers), at + kLinesAhead / 2 * kStrip);
      return loops_.let("numbers", load(loops_.flat(numbers), {at}, kStrip));
    };
    const Expr scale = read(codes.scales);
    const Expr zero = codes.zeros ? read(codes.zeros) : kernel::constant(kVector, codes.middle());
    std::vector<Expr> result;
    for (int i = 0; i < rows.size(); ++i) {
      Expr sum = sums[i];
      for (size_t j = i + rows.size(); j < sums.size(); j += rows.size()) sum = sum + sums[j];
      sum = fma(apply(Function::Neg, {zero}), load(span_sums_, {rows[i], span}), sum);
      result.push_back(loops_.let("total", fma(sum, scale, load(totals, {i, 0}, kStrip))));
    }
    return result;
  }

  void finish_row(const Dim& row, const Dim& first) {
    Point point = vector_along(g_.n, first, kStrip, axes_of(row));
    point.guard = 1;  // No strip is empty.
    Evaluator epilogue = evaluator(point, row, g_.statistics.size());
    for (int i = 0; i < g_.dots.size(); ++i) {
      epilogue.provide(g_.dots[i].node, load(results_, {row, i * kStrip}, kStrip));
    }
    epilogue.store_results();
  }

  Gemv g_;
  Loops loops_;
  int span_;     // Terms in one turn of the main loop, which have one scale.
  int tallest_;  // Rows that meet a strip at once.
  Buffer matrix_;
  Piece band_;
  Buffer rows_;
  Buffer statistics_;
  Buffer span_sums_;
  Buffer results_;
};

}  // namespace

std::optional<Scheduled> gemv(const Task& task) {
  // Only in a decoder can the contraction read the same strips. With more rows it pays to unpack
  // codes once for all of them.
  std::optional<Gemv> found =
      find_gemv(task, {.floats = task.is_decoder ? kRowsInBand : 2, .codes = 2 * kRowsInBand});
  if (!found) return std::nullopt;
  return GemvWriter(task, *std::move(found)).write();
}

}  // namespace lissom::schedule::cpu
