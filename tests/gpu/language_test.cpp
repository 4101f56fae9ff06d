// Each function, cast and kind of size, as CUDA and the simulator compute it.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "emit/emit.h"
#include "gpu/harness.h"
#include "graph/builder.h"
#include "graph/ops/storage.h"
#include "text/text.h"

namespace lissom::gpu_test {
namespace {

using kernel::Expr;
using kernel::Function;

using Results = std::function<std::vector<Expr>(const Expr& a, const Expr& b)>;

constexpr int64_t kCount = 512;

// One kernel with an output for each result, which is a function of two inputs' elements.
Subject elementwise(DType dtype, const Results& results) {
  graph::Builder build;
  kernel::Kernel kernel = {.name = "all"};
  std::vector<graph::Value> operands;
  const auto add = [&](const std::string& name, graph::Value operand, kernel::Scope scope) {
    operands.push_back(operand);
    return kernel.parameters.emplace_back(make_buffer(name, operand.dtype(), {kCount}, scope, 16));
  };
  const Dim i = Dim::index("i", kCount);
  const Expr a = load(add("a", build.input("a", dtype, {kCount}), kernel::Scope::Input), {i});
  const Expr b = load(add("b", build.input("b", dtype, {kCount}), kernel::Scope::Input), {i});
  kernel::Block block = {{i}};
  std::vector<graph::Output> outputs;
  for (const Expr& result : results(a, b)) {
    const std::string name = str("y{}", outputs.size());
    outputs.push_back({name, build(graph::Alloc{result.type().dtype, {kCount}})});
    block.stores.push_back({add(name, outputs.back().value, kernel::Scope::Output), {i}, result});
  }
  kernel.body = {block};
  build.add(graph::Call{"all"}, operands);
  return Subject(graph::Module{std::move(build).finish(outputs), {{"all", kernel}}});
}

std::vector<Expr> all_functions(const Expr& a, const Expr& b) {
  std::vector<Expr> results;
  for (int number = 0; number <= static_cast<int>(Function::Fma); ++number) {
    const auto function = static_cast<Function>(number);
    std::vector<Expr> operands = {a, b, a};
    operands.resize(arity(function));
    if (function == Function::Select)
      operands[0] = apply(Function::Equal, {a, apply(Function::Min, {a, b})});
    try {
      results.push_back(apply(function, operands));
    } catch (const Error&) {
      continue;  // It is not a function of this type.
    }
  }
  return results;
}

// Random numbers that begin with all pairs of the special ones.
std::vector<Tensor> inputs_with(DType dtype, double scale, const std::vector<double>& special) {
  std::vector<Tensor> inputs = {random_tensor(dtype, {kCount}, scale),
                                random_tensor(dtype, {kCount}, scale)};
  for (int64_t i = 0; i < std::ssize(special) * std::ssize(special); ++i) {
    const auto set = [&](Tensor& input, double value) {
      is_float(dtype) ? input.set_float(i, value) : input.set_int(i, static_cast<int64_t>(value));
    };
    set(inputs[0], special[i / special.size()]);
    set(inputs[1], special[i % special.size()]);
  }
  return inputs;
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

TEST(Language, FloatFunctions) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    const Subject subject = elementwise(dtype, all_functions);
    const double tolerance = dtype == DType::F32 ? 1e-6 : 1e-13;
    subject.check(inputs_with(dtype, 4, {0, -1, 0.5, 2.5, kInfinity, -kInfinity, kNan}), tolerance);
  }
}

TEST(Language, ApproximateFunctionsHoldNearZeroAndFarFromIt) {
  const Subject subject = elementwise(DType::F32, [](const Expr& a, const Expr& b) {
    return std::vector{a / b,
                       a / constant(a.type(), 7),
                       apply(Function::Sqrt, {a}),
                       apply(Function::Tanh, {a}),
                       apply(Function::Sigmoid, {a}),
                       apply(Function::Erf, {a + constant(a.type(), 1)})};
  });
  for (const double scale : {1e-4, 0.4, 200.0}) {
    subject.check(inputs_with(DType::F32, scale, {0, kInfinity, kNan}), 2e-6);
  }
}

TEST(Language, WholeQuotientsSurviveRounding) {
  const Subject subject = elementwise(DType::F32, [](const Expr& a, const Expr& b) {
    return std::vector{apply(Function::Floor, {a * b / b})};
  });
  std::vector<Tensor> inputs = inputs_with(DType::F32, 1, {});
  for (int64_t i = 0; i < kCount; ++i) {
    inputs[0].set_int(i, i % 13);
    inputs[1].set_int(i, i + 1);
  }
  subject.check(inputs, 0);
}

TEST(Language, IntegerFunctions) {
  for (const DType dtype : {DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32,
                            DType::I64, DType::U64}) {
    const std::vector<double> special = {0, 1, -1, 7, 8, 32, 64, -128, -0x1p15, -0x1p31, -0x1p63};
    elementwise(dtype, all_functions).check(inputs_with(dtype, 1e6, special), 0);
  }
  elementwise(DType::Bool, all_functions).check(inputs_with(DType::Bool, 1, {}), 0);
}

TEST(Language, Casts) {
  const auto to_all = [](const Expr& a, const Expr& /*b*/) {
    std::vector<Expr> results;
    for (int to = 0; to <= static_cast<int>(DType::F64); ++to)
      results.push_back(cast(a, static_cast<DType>(to)));
    return results;
  };
  for (const DType from : {DType::Bool, DType::I8, DType::U16, DType::I64, DType::F16, DType::BF16,
                           DType::F32, DType::F64}) {
    std::vector<Tensor> inputs = inputs_with(from, 120, {0});
    // A negative float has no value in an unsigned type.
    for (int64_t i = 0; i < kCount; ++i) {
      const double value = inputs[0].get_float(i);
      is_float(from) ? inputs[0].set_float(i, std::abs(value))
                     : inputs[0].set_int(i, 60 - static_cast<int64_t>(value));
    }
    elementwise(from, to_all).check(inputs, 0);
  }
}

TEST(Language, SizesRoundDownAndSurviveWideConstants) {
  const Subject subject = elementwise(DType::F32, [](const Expr& a, const Expr& /*b*/) {
    const Dim i = a->dims[0];
    const Dim signed_divisor = 2 * (i % 7) - 7;
    std::vector<Expr> results;
    for (const Dim& dim :
         {(i - 200) / 8, (i - 200) % 8, (i - 200) / 7, (i - 200) % 7, i / (i % 5 + 1),
          (i - 200) / signed_divisor, (i - 200) % signed_divisor, broadcast(i % 3, i),
          select(less(i, 9), int64_t{1} << 40, max(i, 99)), equal(i % 3, 1)}) {
      results.push_back(kernel::size(dim));
    }
    return results;
  });
  subject.check(inputs_with(DType::F32, 1, {}), 0);
}

constexpr std::string_view kLanes = R"(
graph main(%x: f16[32, 8]) {
  %y = alloc() type=f16 shape=[32, 8]
  call(%x, %y) kernel="lanes"
  return y = %y
}
kernel lanes[](input x: f16[32, 8] align=16, output y: f16[32, 8] align=16) {
  thread t < 32
  local single: f16[8] align=16
  local packed: u8[16] align=16
  @wait_for_previous()
  %row = x[t, 0; lanes=8, if=(t < 30)]
  unrolled i < 2 {
    single[3*i; if=(t%2 == 0)] = shuffle<5, 0, 3>(%row)
    single[3*i; if=(t%2 == 1)] = shuffle<1, 1, 2>(%row)
  }
  single[6] = bitcast<f16x2>(@shuffle_xor<1>(bitcast<f32>(shuffle<7, 4>(%row))))
  packed[0] = bitcast<u8x16>(bitcast<f64x2>(single[0; lanes=8]))
  y[t, 0] = bitcast<f16x8>(packed[0; lanes=16])
})";

TEST(Language, MovesLanesThroughLocalsAndBitcasts) {
  const Tensor x = random_tensor(DType::F16, {32, 8});
  Tensor y(DType::F16, {32, 8});
  for (int64_t t = 0; t < 30; ++t) {
    const std::array picks = t % 2 == 0 ? std::array{5, 0, 3} : std::array{1, 1, 2};
    for (int i = 0; i < 6; ++i) y.set_float(8 * t + i, x.get_float(8 * t + picks[i % 3]));
    y.set_float(8 * t + 6, x.get_float(8 * (t ^ 1) + 7));
    y.set_float(8 * t + 7, x.get_float(8 * (t ^ 1) + 4));
  }
  Subject(kLanes).expect({x}, {y}, 0);
}

TEST(Language, InputsTakeWideCoherentLoads) {
  const std::string source = emit::cuda_source(text::parse(kLanes).kernels.at("lanes"));
  EXPECT_NE(source.find("@p ld.global.v4.b32"), std::string::npos) << source;
  EXPECT_EQ(source.find(".nc"), std::string::npos) << source;
}

TEST(Language, ConstantsAreLoadedBeforeTheWaitAndInputsAfter) {
  const graph::Module module = text::parse(R"(graph main() { return }
    kernel k[](input x: f32[32] align=4, constant w: f32[32] align=4, output y: f32[32] align=4) {
      thread t < 32
      @wait_for_previous()
      y[t] = mul(x[t], w[t])
    })");
  const std::string source = emit::cuda_source(module.kernels.at("k"));
  const size_t wait = source.find("griddepcontrol.wait");
  EXPECT_LT(source.rfind("ld.global.nc.b32"), wait) << source;
  EXPECT_LT(wait, source.find("ld.global.b32")) << source;
}

TEST(LanguageDeathTest, NamesAnAbsentNvrtc) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which NVRTC is not open yet.
  const auto compile = [] {
    setenv("LISSOM_NVRTC", "/absent/libnvrtc.so", 1);
    try {
      emit::compile_for_cuda(text::parse(kLanes).kernels.at("lanes"), kernel::find_target("sm_90"));
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(1);
    }
  };
  EXPECT_EXIT(compile(), testing::ExitedWithCode(1), "LISSOM_NVRTC names: /absent/libnvrtc.so");
}

}  // namespace
}  // namespace lissom::gpu_test
