#include "onnx/ops/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "onnx/ops/layer_parts.h"

namespace lissom::onnx {
namespace {

// Up to this length, one matmul costs less than two and a pass between them.
constexpr int64_t kLargestRadix = 32;

Formula swap_parts(Context& cx, Value x) { return cx(slice(cx.build, x, x.rank() - 1, 1, 2, -1)); }

Formula multiply(Context& cx, Formula a, Value b) {
  const Formula signs = (positions(cx, 2, 0, 1) * 2 - 1).to(DType::F64);
  const auto part = [&](int which) { return slice(cx.build, b, b.rank() - 1, which, 1); };
  return a * part(0) + swap_parts(cx, a) * (signs * part(1));
}

// exp(-2 pi i turns / period). The imaginary part is the cosine a quarter turn later.
Formula roots(Context& cx, Formula turns, const Dim& period) {
  const Formula quarters = unsqueezed(cx, turns, turns.rank()) * 4;
  return cosine(quarters + positions(cx, 2, 0, 1) * period, 4 * period);
}

// Gives other sizes to the last `count` axes.
Formula reshape_last(Context& cx, Value x, int count, const Shape& sizes) {
  Shape shape(x.shape().begin(), x.shape().end() - count);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return cx(reshape(cx.build, x, std::move(shape)));
}

// By the definition: one real matrix, whose rows and columns run over both parts of each number.
Formula transform_directly(Context& cx, Value x, const Dim& n) {
  const Formula quarters = positions(cx, n, 0, 4) * positions(cx, n, 2, 4) * 4 +
                           (positions(cx, 2, 3, 4) - positions(cx, 2, 1, 4) + 4) * n;
  const Value matrix = reshape(cx.build, cosine(quarters, 4 * n), {2 * n, 2 * n});
  return reshape_last(cx, matmul(cx.build, reshape_last(cx, x, 2, {2 * n}), matrix), 1, {n, 2});
}

// Cooley and Tukey's way, for a length that is the product of the radices.
Formula transform_in_stages(Context& cx, Value x, std::span<const Dim> radices) {
  const Dim& radix = radices[0];
  if (radices.size() == 1) return transform_directly(cx, x, radix);
  const Dim rest = product(radices.subspan(1));
  const auto swapped = [&](Value y) { return move_axis(cx.build, y, y.rank() - 2, y.rank() - 3); };
  const Formula columns =
      transform_directly(cx, swapped(reshape_last(cx, x, 2, {radix, rest, 2})), radix);
  const Formula twiddles =
      roots(cx, positions(cx, rest, 0, 2) * positions(cx, radix, 1, 2), radix * rest);
  const Formula rows =
      transform_in_stages(cx, swapped(multiply(cx, columns, twiddles)), radices.subspan(1));
  return reshape_last(cx, swapped(rows), 3, {radix * rest, 2});
}

// Few factors of about one size, none above the largest radix; nothing if there are no such.
std::optional<Shape> radices_of(int64_t n) {
  Integers primes;
  for (int64_t prime = 2; prime <= kLargestRadix; ++prime) {
    for (; n > 1 && n % prime == 0; n /= prime) primes.insert(primes.begin(), prime);
  }
  if (n > 1) return std::nullopt;
  for (size_t count = 1;; ++count) {
    Integers radices(count, 1);
    for (const int64_t prime : primes) *std::ranges::min_element(radices) *= prime;
    if (std::ranges::max(radices) <= kLargestRadix) return Shape(radices.begin(), radices.end());
  }
}

// Of some length that is at least 2n.
Shape radices_for_twice(Context& cx, const Dim& n) {
  if (n.is_constant()) {
    return *radices_of(static_cast<int64_t>(std::bit_ceil<uint64_t>((2 * n).value())));
  }
  const Formula root = cx(size_scalar(cx.build, 2 * n)).to(DType::F64)(Fn::Pow, 1.0 / 3);
  return Shape(3, max(cx.sizes_of(root.to(DType::I64) + 1)[0], 1));
}

// Bluestein's way, for any length: a convolution with a chirp, done by transforms of a better one.
Formula transform_by_chirps(Context& cx, Formula x, const Dim& n) {
  const Shape radices = radices_for_twice(cx, n);
  const Dim length = product(radices);
  const Formula own = positions(cx, n, 0, 1);
  const Formula chirp = roots(cx, own * own, 2 * n);
  const Formula place = positions(cx, length, 0, 1);
  const Formula distance = place(Fn::Min, place.like(length) - place);
  const Formula filter = roots(cx, -distance * distance, 2 * n);

  const Formula padded = extended(cx, multiply(cx, x, chirp), x.rank() - 2, length);
  const Formula spectrum = multiply(cx, transform_in_stages(cx, padded, radices),
                                    transform_in_stages(cx, filter, radices));
  const Formula sums = swap_parts(cx, transform_in_stages(cx, swap_parts(cx, spectrum), radices));
  return multiply(cx, cx(slice(cx.build, sums, x.rank() - 2, 0, n)), chirp) / length;
}

}  // namespace

Formula cosine(Formula turns, const Dim& period) {
  const Formula from_trough = (turns(Fn::Abs)(Fn::Rem, period) * 2 - period)(Fn::Abs);
  const Formula quarters = (from_trough * 2 - period).to(DType::F64) / period;
  return (quarters * (std::numbers::pi / 2))(Fn::Sin);
}

Formula fourier_transform(Context& cx, Formula x) {
  const Dim n = x.shape()[x.rank() - 2];
  if (n == 0) return x;
  const std::optional<Shape> radices = n.is_constant() ? radices_of(n.value()) : std::nullopt;
  return radices ? transform_in_stages(cx, x, *radices) : transform_by_chirps(cx, x, n);
}

Formula inverse_fourier_transform(Context& cx, Formula x) {
  return swap_parts(cx, fourier_transform(cx, swap_parts(cx, x)));
}

}  // namespace lissom::onnx
