// The three ways in which a warp multiplies a chunk.
#include "kernel/intrinsics.h"
#include "schedule/gpu/gemv/worker.h"

namespace lissom::schedule::streaming {
namespace {

using kernel::Buffer;
using kernel::Expr;

constexpr kernel::Type kFragment = {DType::F32, 4};

// Adds the products of the lane's terms of 16 rows, in two vectors, and of 8 columns.
Expr multiply(Loops& loops, const std::vector<Expr>& rows, const Expr& columns, Expr sums) {
  const int step = is_half(columns.type().dtype) ? 4 : 2;
  for (int i = 0; i < kTerms; i += step) {
    const Expr a =
        step == 4 ? kernel::shuffle(rows, {i, i + 1, i + 8, i + 9, i + 2, i + 3, i + 10, i + 11})
                  : kernel::shuffle(rows, {i, i + 8, i + 1, i + 9});
    sums = loops.let("sums", kernel::intrinsic("mma", {a, slice_lanes(columns, i, step), sums}));
  }
  return sums;
}

Buffer cleared(Loops& loops, int count, int lanes) {
  Buffer sums = loops.allocate("sums", DType::F32, {count, lanes}, kernel::Scope::Local);
  for (int i = 0; i < count; ++i)
    loops.store(sums, {i, 0}, kernel::constant({DType::F32, lanes}, 0));
  return sums;
}

class FloatSums final : public Sums {
 public:
  explicit FloatSums(const Worker& worker)
      : worker_(worker),
        plan_(worker.plan),
        sums_(cleared(worker.loops, plan_.all_bands(), plan_.rows)) {}

  void add(const Terms& terms_of, const Matrix& matrix, const Dim& held) const override {
    std::vector<Expr> terms(plan_.rows);
    for (int row = 0; row < plan_.rows; ++row) terms[row] = terms_of(row);
    for (int band = 0; band < plan_.all_bands(); ++band) {
      const Expr weights = worker_.loops.let("weights", matrix.terms(held, band));
      for (int row = 0; row < plan_.rows; ++row) {
        Expr sum = load(sums_, {band, row});
        for (int i = 0; i < kTerms; ++i) {
          sum = fma(slice_lanes(terms[row], i), slice_lanes(weights, i), sum);
        }
        worker_.loops.store(sums_, {band, row}, sum);
      }
    }
  }

  void write(const Buffer& to) const override {
    for (int band = 0; band < plan_.all_bands(); ++band) {
      const Expr sums = across_lanes(worker_.loops, kernel::Reducer::Sum,
                                     load(sums_, {band, 0}, plan_.rows), 1, kQuarters);
      for (int row = 0; row < plan_.rows; ++row) {
        worker_.loops.store(to, {worker_.warp, row, band, worker_.column}, slice_lanes(sums, row),
                            equal(worker_.quarter, 0));
      }
    }
  }

 private:
  const Worker& worker_;
  const Plan& plan_;
  Buffer sums_;
};

// A tensor core takes the rows as its first factor, and a band as its second, which is how halves
// are packed.
class HalfSums final : public Sums {
 public:
  explicit HalfSums(const Worker& worker)
      : worker_(worker), plan_(worker.plan), sums_(cleared(worker.loops, plan_.all_bands(), 4)) {}

  void add(const Terms& terms_of, const Matrix& matrix, const Dim& held) const override {
    Loops& loops = worker_.loops;
    const std::vector<Expr> terms = {terms_of(worker_.column % plan_.rows),
                                     plan_.rows > kBand
                                         ? terms_of(worker_.column + kBand)
                                         : kernel::constant({plan_.dtype, kTerms}, 0)};
    for (int band = 0; band < plan_.all_bands(); ++band) {
      const Expr weights = loops.let("weights", matrix.terms(held, band));
      loops.store(sums_, {band, 0}, multiply(loops, terms, weights, load(sums_, {band, 0}, 4)));
    }
  }

  void write(const Buffer& to) const override {
    for (int band = 0; band < plan_.all_bands(); ++band) {
      for (int first = 0; first < plan_.rows; first += kBand) {
        worker_.loops.store(to, {worker_.warp, first + worker_.column, band, 2 * worker_.quarter},
                            load(sums_, {band, first / 4}, 2), less(worker_.column, plan_.rows));
      }
    }
  }

 private:
  const Worker& worker_;
  const Plan& plan_;
  Buffer sums_;
};

// A tensor core takes the codes of two bands as its first factor, and 8 rows as its second. Scales,
// and with halves zeros too, then cost a few operations for each result and none for each weight.
class CodeSums final : public Sums {
 public:
  explicit CodeSums(const Worker& worker)
      : worker_(worker),
        loops_(worker.loops),
        plan_(worker.plan),
        pairs_((plan_.all_bands() + 1) / 2),
        eights_((plan_.rows + kBand - 1) / kBand),
        sums_(cleared(loops_, pairs_ * eights_, 4)) {}

  void add(const Terms& terms_of, const Matrix& matrix, const Dim& held) const override {
    std::vector<Eight> eights(eights_);
    for (int i = 0; i < eights_; ++i) {
      eights[i] = prepare(terms_of(i * kBand + worker_.column % plan_.rows));
    }
    for (int pair = 0; pair < pairs_; ++pair) {
      const Matrix::Factor low = matrix.factor(held, 2 * pair);
      const Matrix::Factor high =
          matrix.factor(held, std::min(2 * pair + 1, plan_.all_bands() - 1));
      const auto spread = [](const Expr& a, const Expr& b) {
        return kernel::join_lanes({a, a, b, b});
      };
      for (int i = 0; i < eights_; ++i) {
        const std::vector<Expr> codes = {low.codes, high.codes};
        const Expr start = is_half(plan_.dtype) ? eights[i].correction * spread(low.zero, high.zero)
                                                : multiply(loops_, codes, eights[i].correction,
                                                           kernel::constant(kFragment, 0));
        const Shape at = {pair * eights_ + i, 0};
        loops_.store(sums_, at,
                     fma(multiply(loops_, codes, eights[i].terms, start),
                         spread(low.scale, high.scale), load(sums_, at, 4)));
      }
    }
  }

  void write(const Buffer& to) const override {
    for (int band = 0; band < plan_.all_bands(); ++band) {
      for (int i = 0; i < 2 * eights_; ++i) {
        const Dim row = i / 2 * kBand + 2 * worker_.quarter + i % 2;
        loops_.store(to, {worker_.warp, row, band, worker_.column},
                     load(sums_, {band / 2 * eights_ + i / 2, band % 2 * 2 + i % 2}),
                     less(row, plan_.rows));
      }
    }
  }

 private:
  // For halves, the correction is minus each row's total. For floats it is the bits of each term
  // beyond the 11 that a tensor core reads.
  struct Eight {
    Expr terms;
    Expr correction;
  };

  Eight prepare(const Expr& terms) const {
    if (is_half(plan_.dtype)) {
      const Expr minus = kernel::constant(terms.type(), -1);
      return {terms, multiply(loops_, {minus, minus}, terms, kernel::constant(kFragment, 0))};
    }
    const kernel::Type words = {DType::U32, kTerms};
    const Expr read =
        apply(kernel::Function::And, {bitcast(terms, words), kernel::integer(words, 0xffffe000)});
    return {terms, loops_.let("rest", terms - bitcast(read, terms.type()))};
  }

  const Worker& worker_;
  Loops& loops_;
  const Plan& plan_;
  int pairs_;   // Of bands.
  int eights_;  // Of rows.
  Buffer sums_;
};

}  // namespace

std::unique_ptr<Sums> make_sums(const Worker& worker) {
  if (worker.plan.multiplies_codes) return std::make_unique<CodeSums>(worker);
  if (is_half(worker.plan.dtype)) return std::make_unique<HalfSums>(worker);
  return std::make_unique<FloatSums>(worker);
}

}  // namespace lissom::schedule::streaming
