// A code becomes part of a float's mantissa, which is quicker than converting it. The float is then
// the code plus a power of two, its base.
#include <bit>
#include <cmath>

#include "kernel/intrinsics.h"
#include "schedule/gpu/gemv/worker.h"

namespace lissom::schedule::streaming {
namespace {

using kernel::Expr;
using kernel::Function;

enum PlaneNumber : uint8_t { kWords, kScales, kZeros };

constexpr int kHalfWord = 16;

Expr with(Function function, const Expr& word, int64_t bits) {
  return apply(function, {word, kernel::integer({DType::U32}, bits)});
}

// With these bases, the code's last bit counts 1.
float half_base(DType dtype) { return dtype == DType::F16 ? 1024 : 128; }
float float_base(int place) { return std::ldexp(1.0F, 23 - place); }

}  // namespace

// A zero that the device's compiler cannot see through keeps them in registers. As constants they
// would take a second instruction for each code, since one has room only for the mask.
void Matrix::prepare_bases() {
  const Plan& plan = worker_.plan;
  std::vector<Expr> bases;
  const bool has_halves = plan.multiplies_codes && is_half(plan.dtype);
  if (has_halves) {
    const int64_t bits = plan.dtype == DType::F16 ? 0x64006400 : 0x43004300;  // Of two bases.
    bases.push_back(kernel::integer({DType::U32}, bits));
  }
  for (int place = 0; !has_halves && place < kHalfWord; place += worker_.gemv.codes->bits) {
    bases.push_back(kernel::integer({DType::U32}, std::bit_cast<uint32_t>(float_base(place))));
  }
  const Expr lane = kernel::size(worker_.thread % kWarpSize, DType::U32);
  const Expr hidden = worker_.loops.let("zero", kernel::intrinsic("shuffle_from", {lane}, {0}));
  bases_ = worker_.loops.let("bases", join_lanes(std::move(bases)) + hidden);
}

Expr Matrix::word(const Dim& held, int band, int number) const {
  const Shape at = {held, band, number * kQuarters + worker_.quarter, worker_.column};
  return worker_.loops.let("word", load(planes_[kWords].shared, at));
}

Expr Matrix::of_column(int plane, const Dim& held, int band) const {
  const kernel::Buffer& shared = planes_[plane].shared;
  const Dim block = worker_.quarter * shared->shape[2] / kQuarters;
  return worker_.loops.let("read", load(shared, {held, band, block, worker_.column}));
}

Expr Matrix::zero(const Dim& held, int band) const {
  const Codes& codes = *worker_.gemv.codes;
  return codes.zeros ? of_column(kZeros, held, band) : kernel::constant({}, codes.middle());
}

Expr Matrix::unpack(const Dim& held, int band) const {
  return cast(whole_numbers(held, band) * of_column(kScales, held, band), worker_.plan.dtype);
}

Expr Matrix::whole_numbers(const Dim& held, int band) const {
  Loops& loops = worker_.loops;
  const Codes& codes = *worker_.gemv.codes;
  const Expr own_zero = zero(held, band);
  std::vector<Expr> values;
  Expr bits;
  for (int term = 0; term < kTerms; ++term) {
    const int first_bit = term * codes.bits % 32;
    if (first_bit == 0) bits = word(held, band, term / codes.per_word());
    if (first_bit == kHalfWord)
      bits = loops.let("upper", with(Function::ShiftRight, bits, kHalfWord));
    const int place = first_bit % kHalfWord;
    const Expr masked = with(Function::And, bits, ((1 << codes.bits) - 1) << place);
    const Expr raised =
        bitcast(apply(Function::Or, {masked, slice_lanes(bases_, place / codes.bits)}), {});
    const Expr raised_zero = own_zero + kernel::constant({}, float_base(place));
    values.push_back(loops.let("number", raised - raised_zero));
  }
  return join_lanes(std::move(values));
}

// One mask takes a code from each half of a word.
std::vector<int> Matrix::order_of(const Codes& codes) {
  if (codes.bits == 4) return {0, 4, 1, 5, 2, 6, 3, 7};
  return {0, 2, 1, 3, 4, 6, 5, 7};
}

Expr Matrix::raised_codes(const Dim& held, int band) const {
  Loops& loops = worker_.loops;
  const Codes& codes = *worker_.gemv.codes;
  const int64_t mask = ((1 << codes.bits) - 1) * int64_t{(1 << kHalfWord) + 1};
  std::vector<Expr> pairs;
  for (int number = 0; number < kTerms / codes.per_word(); ++number) {
    const Expr bits = word(held, band, number);
    for (int place = 0; place < kHalfWord; place += codes.bits) {
      const Expr masked = with(Function::And, with(Function::ShiftRight, bits, place), mask);
      pairs.push_back(apply(Function::Or, {masked, bases_}));
    }
  }
  return loops.let("codes", bitcast(join_lanes(std::move(pairs)), {worker_.plan.dtype, kTerms}));
}

Matrix::Factor Matrix::factor(const Dim& held, int band) const {
  const DType dtype = worker_.plan.dtype;
  const Expr scale = of_column(kScales, held, band);
  if (!is_half(dtype)) return {.codes = whole_numbers(held, band), .scale = scale};
  return {raised_codes(held, band), zero(held, band) + kernel::constant({}, half_base(dtype)),
          scale};
}

}  // namespace lissom::schedule::streaming
