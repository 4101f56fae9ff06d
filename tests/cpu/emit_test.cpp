// Kernels of loops, compiled and called with no graph or runtime around them.
#include "emit/emit.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "cpu/support.h"
#include "dim/analysis.h"
#include "kernel/builder.h"
#include "runtime/cpu/image.h"

namespace lissom::testing {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Scope;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();

int64_t address(const void* pointer) { return reinterpret_cast<int64_t>(pointer); }

void call(const runtime::cpu::Image& image, std::vector<int64_t> arguments) {
  int32_t status = 0;
  arguments.insert(arguments.end(), {address(&status), 1});
  image.entry()(arguments.data(), 0, 1, nullptr, -1);
}

Buffer parameter(kernel::Builder& build, DType dtype, const Dim& count, Scope scope) {
  return build.parameter({"x", dtype, {count}, {1}, scope, size_of(dtype)});
}

Tensor tensor(DType dtype, const std::vector<double>& values) {
  Tensor result(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < result.count(); ++i) result.set_float(i, values[i]);
  return result;
}

class Emit : public OnTarget {
 protected:
  runtime::cpu::Image load(kernel::Builder&& build) const {
    return runtime::cpu::Image(emit::compile_for_cpu(std::move(build).finish(), target));
  }

  // Applies `formula` to vectors of the operands' elements.
  Tensor each(const std::vector<Tensor>& operands, DType dtype,
              const std::function<Expr(std::vector<Expr>)>& formula) const {
    constexpr int kLanes = 16;
    const int64_t count = operands[0].count();
    Tensor result(dtype, {count});
    kernel::Builder build("each", {});
    std::vector<int64_t> arguments;
    std::vector<Buffer> buffers;
    for (const Tensor& operand : operands) {
      buffers.push_back(parameter(build, operand.dtype(), count, Scope::Input));
      arguments.push_back(address(operand.data()));
    }
    const Buffer output = parameter(build, dtype, count, Scope::Output);
    arguments.push_back(address(result.data()));
    build.loop("i", ceil_div(count, kLanes), [&](const Dim& i) {
      const Dim active = min(count - kLanes * i, kLanes);
      std::vector<Expr> values;
      values.reserve(buffers.size());
      for (const Buffer& x : buffers) {
        values.push_back(kernel::load(x, {kLanes * i}, kLanes, 1, active));
      }
      build.store(output, {kLanes * i}, formula(values), 1, active);
    });
    call(load(std::move(build)), arguments);
    return result;
  }

  Tensor apply(Function function, const std::vector<Tensor>& operands) const {
    return each(operands, operands[0].dtype(),
                [&](std::vector<Expr> x) { return kernel::apply(function, std::move(x)); });
  }

  void expect_gives(Function function, DType dtype,
                    const std::vector<std::vector<double>>& operands,
                    const std::vector<double>& expected) const {
    SCOPED_TRACE(str("{} of {}", function, dtype));
    std::vector<Tensor> tensors;
    tensors.reserve(operands.size());
    for (const auto& values : operands) tensors.push_back(tensor(dtype, values));
    expect_close(apply(function, tensors), tensor(dtype, expected), 0);
  }
};
LISSOM_ON_EACH_TARGET(Emit);

struct Approximation {
  Function function;
  double (*exact)(double);
  double ulps;
};
const std::array<Approximation, 5> kApproximations = {{
    {Function::Exp, std::exp, 4},
    {Function::Exp2, std::exp2, 4},
    {Function::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 4},
    {Function::Tanh, std::tanh, 7},
    {Function::Erf, std::erf, 7},
}};

TEST_P(Emit, VectorMathIsWithinAFewUlpEverywhere) {
  std::vector<double> points = {0, kInfinity, -kInfinity, std::nan(""), 88.72, 127.99};
  for (int i = 0; i < 60000; ++i) points.push_back((i - 30000) / 223.0);
  for (int i = 0; i < 60000; ++i) points.push_back((i - 30000) / 7001.0);
  for (int i = -370; i < 380; ++i) points.push_back((i % 2 == 0 ? 1 : -1) * std::pow(10, i / 10.0));
  const Tensor x = tensor(DType::F32, points);
  for (const auto& [function, exact, ulps] : kApproximations) {
    const Tensor y = apply(function, {x});
    for (int64_t i = 0; i < x.count(); ++i) {
      const double wanted = exact(x.get_float(i));
      const double got = y.get_float(i);
      const float size = std::abs(static_cast<float>(wanted));
      if (got == static_cast<float>(wanted) || (std::isnan(got) && std::isnan(wanted))) continue;
      if (got == 0 && size < std::numeric_limits<float>::min()) continue;
      ASSERT_LE(std::abs(got - wanted), ulps * (size - std::nextafter(size, -1.0F)))
          << str("{}({}) gave {}, not {}", function, x.get_float(i), got, wanted);
    }
  }
}

TEST_P(Emit, VectorMathIsExactAtItsLimits) {
  const std::vector<double> x = {-kInfinity, -1e30, -200, 0, 200, 1e30, kInfinity};
  expect_gives(Function::Exp, DType::F32, {x}, {0, 0, 0, 1, kInfinity, kInfinity, kInfinity});
  expect_gives(Function::Sigmoid, DType::F32, {x}, {0, 0, 0, 0.5, 1, 1, 1});
  expect_gives(Function::Tanh, DType::F32, {x}, {-1, -1, -1, 0, 1, 1, 1});
  expect_gives(Function::Erf, DType::F32, {x}, {-1, -1, -1, 0, 1, 1, 1});
  expect_gives(Function::Exp2, DType::F32, {{-126, -1, 0, 10}}, {std::exp2(-126), 0.5, 1, 1024});
}

TEST_P(Emit, CallsTheLibraryForOtherFunctions) {
  const std::array<Approximation, 10> functions = {{{Function::Log, std::log},
                                                    {Function::Sin, std::sin},
                                                    {Function::Cos, std::cos},
                                                    {Function::Floor, std::floor},
                                                    {Function::Ceil, std::ceil},
                                                    {Function::Round, std::nearbyint},
                                                    {Function::Sqrt, std::sqrt},
                                                    {Function::Exp, std::exp},
                                                    {Function::Tanh, std::tanh},
                                                    {Function::Erf, std::erf}}};
  const std::vector<double> x = {-2.5, -0.25, 0, 0.5, 1.5, 3.75};
  for (const DType dtype : {DType::F32, DType::F64}) {
    for (const Approximation& each : functions) {
      SCOPED_TRACE(str("{} of {}", each.function, dtype));
      std::vector<double> expected(x.size());
      std::ranges::transform(x, expected.begin(), each.exact);
      expect_close(apply(each.function, {tensor(dtype, x)}), tensor(dtype, expected),
                   dtype == DType::F32 ? 1e-6 : 1e-15);
    }
    expect_gives(Function::Pow, dtype, {{2, -3, 16}, {-2, 3, 0.5}}, {0.25, -27, 4});
    expect_gives(Function::Rem, dtype, {{5.5, -5.5}, {2, 2}}, {1.5, -1.5});
  }
}

TEST_P(Emit, MinAndMaxPassOnANan) {
  const double nan = std::nan("");
  expect_gives(Function::Min, DType::F32, {{nan, 1, 1}, {2, nan, 2}}, {nan, nan, 1});
  expect_gives(Function::Max, DType::F64, {{nan, 1, 1}, {2, nan, 2}}, {nan, nan, 2});
  const Tensor rectified = each({tensor(DType::F32, {nan, -1, 1})}, DType::F32, [](auto x) {
    return kernel::apply(Function::Max, {x[0], kernel::constant(x[0].type(), 0)});
  });
  expect_close(rectified, tensor(DType::F32, {nan, 0, 1}), 0);
}

TEST_P(Emit, IntegerArithmeticNeverTraps) {
  for (const DType dtype : {DType::I8, DType::I32, DType::I64}) {
    const double least = -std::exp2(8 * size_of(dtype) - 1);
    const std::vector<std::vector<double>> x = {{7, -7, 7, least}, {2, 2, 0, -1}};
    expect_gives(Function::Div, dtype, x, {3, -3, 0, least});
    expect_gives(Function::Rem, dtype, x, {1, -1, 0, 0});
    expect_gives(Function::ShiftRight, dtype, {{-8, -8, 8}, {1, 100, 100}}, {-4, -1, 0});
  }
  expect_gives(Function::Div, DType::U8, {{200, 200}, {3, 0}}, {66, 0});
  expect_gives(Function::Max, DType::U8, {{200}, {3}}, {200});
  expect_gives(Function::ShiftLeft, DType::U16, {{1, 1}, {15, 16}}, {32768, 0});
}

TEST_P(Emit, CastsBetweenAllTypes) {
  const auto cast = [&](const Tensor& x, DType to) {
    return each({x}, to, [&](auto values) { return kernel::cast(values[0], to); });
  };
  for (const DType hub : {DType::I32, DType::F16, DType::F64}) {
    for (int number = 0; number <= static_cast<int>(DType::F64); ++number) {
      const auto dtype = static_cast<DType>(number);
      SCOPED_TRACE(str("{} and {}", hub, dtype));
      const std::vector<double> values = {0, 1, 100, is_signed(dtype) ? -77.0 : 200.0};
      const Tensor there = cast(tensor(hub, values), dtype);
      expect_close(there, tensor(dtype, values), 0);
      expect_close(cast(there, hub),
                   tensor(hub, dtype == DType::Bool ? std::vector{0., 1., 1., 1.} : values), 0);
    }
  }
  const std::vector<double> ties = {1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8,
                                    1e-7,        1e5,         -kInfinity, std::nan("")};
  for (const DType half : {DType::F16, DType::BF16}) {
    expect_close(cast(tensor(DType::F32, ties), half), tensor(half, ties), 0);
  }
}

TEST_P(Emit, SizesDivideDownwardsAndNeverTrap) {
  const Dim a = Dim::symbol("a", {});
  const Dim b = Dim::symbol("b", {});
  const Shape formulas = {a / b,     a % b,    a / 8,           a % 8,
                          a / 7,     a % -3,   broadcast(a, b), less(a, b) * equal(a, 1),
                          min(a, b), max(a, b)};
  kernel::Builder build("sizes", {a, b});
  const Buffer output = parameter(build, DType::I64, std::ssize(formulas), Scope::Output);
  for (int i = 0; i < std::ssize(formulas); ++i)
    build.store(output, {i}, kernel::size(formulas[i]));
  const runtime::cpu::Image image = load(std::move(build));
  std::vector<int64_t> results(formulas.size());
  for (const int64_t x : {-17, -14, -1, 0, 1, 14, 23}) {
    for (const int64_t y : {-7, -1, 1, 7}) {
      call(image, {address(results.data()), x, y});
      for (size_t i = 0; i < formulas.size(); ++i) {
        EXPECT_EQ(results[i], evaluate(formulas[i], {{a, x}, {b, y}}))
            << str("{} at a={}, b={}", formulas[i], x, y);
      }
    }
  }
  call(image, {address(results.data()), 5, 0});
  call(image, {address(results.data()), kLeast, -1});
}

// Memory that is followed by a page that faults.
class Fenced {
 public:
  Fenced() { mprotect(end(), page_, PROT_NONE); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(start_, 2 * page_); }
  std::byte* end() const { return static_cast<std::byte*>(start_) + page_; }

 private:
  size_t page_ = sysconf(_SC_PAGESIZE);
  void* start_ =
      mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

TEST_P(Emit, GuardsAndCountsTouchNothingMore) {
  constexpr int kLanes = 8;
  const Dim n = Dim::symbol("n", {0, kLanes});
  const Fenced source;
  const Fenced copy;
  for (const DType dtype : {DType::U8, DType::F16, DType::F32, DType::I64}) {
    kernel::Builder build("edges", {n});
    const Buffer from = parameter(build, dtype, n, Scope::Input);
    const Buffer to = parameter(build, dtype, n, Scope::Output);
    const Buffer seen = parameter(build, dtype, 3 * kLanes, Scope::Output);
    const Dim full = equal(n, kLanes);
    build.store(to, {0}, kernel::load(from, {0}, kLanes, full), full);
    build.store(to, {0}, kernel::load(from, {0}, kLanes, 1, n), 1, n);
    build.store(seen, {0}, kernel::load(from, {0}, kLanes, 1, n));
    build.store(seen, {kLanes}, kernel::load(from, {n - 3}, kLanes, less(2, n), 3));
    build.loop("i", kLanes, [&](const Dim& i) {
      build.store(seen, {2 * kLanes + i}, kernel::load(from, {i}, 1, full));
    });
    const runtime::cpu::Image image = load(std::move(build));
    for (int count = 0; count <= kLanes; ++count) {
      SCOPED_TRACE(str("{} of {}", count, dtype));
      std::vector<double> values(count);
      std::vector<double> expected(3 * kLanes);
      for (int i = 0; i < count; ++i) expected[i] = values[i] = i + 1;
      for (int i = 0; i < 3 && count > 2; ++i) expected[kLanes + i] = values[count - 3 + i];
      for (int i = 0; i < count && count == kLanes; ++i) expected[2 * kLanes + i] = values[i];
      const Tensor elements = tensor(dtype, values);
      const int64_t bytes = elements.bytes();
      std::copy_n(elements.data(), bytes, source.end() - bytes);
      const Tensor result(dtype, {3 * kLanes});
      call(image, {address(source.end() - bytes), address(copy.end() - bytes),
                   address(result.data()), count});
      EXPECT_EQ(std::memcmp(copy.end() - bytes, source.end() - bytes, bytes), 0);
      expect_close(result, tensor(dtype, expected), 0);
    }
  }
}

TEST_P(Emit, RefusesALocalBufferThatWouldOverflowTheStack) {
  kernel::Builder build("greedy", {});
  build.allocate("huge", DType::F32, {1 << 20}, Scope::Local);
  EXPECT_THAT([&] { load(std::move(build)); }, ThrowsMessage<Error>(HasSubstr("make huge shared")));
}

TEST(Image, RefusesMalformedCodeAndUnknownImports) {
  using runtime::cpu::Image;
  kernel::Builder build("logarithm", {});
  const Buffer x = parameter(build, DType::F32, 1, Scope::Output);
  build.store(x, {0}, kernel::apply(Function::Log, {kernel::load(x, {0})}));
  std::string bytes =
      emit::compile_for_cpu(std::move(build).finish(), kernel::find_target("x86-64"));
  for (const size_t length : {0, 7, 20}) {
    EXPECT_THAT([&] { return Image(bytes.substr(0, length)); },
                ThrowsMessage<Error>(HasSubstr("malformed")));
  }
  bytes[sizeof(runtime::cpu::ImageHeader) + offsetof(runtime::cpu::ImportSlot, number) + 1] = 100;
  EXPECT_THAT([&] { return Image(bytes); }, ThrowsMessage<Error>(HasSubstr("newer Lissom")));
}

}  // namespace
}  // namespace lissom::testing
