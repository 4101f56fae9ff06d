#include <cmath>

#include "graph/compose.h"
#include "graph/ops/contractions.h"
#include "graph/ops/storage.h"
#include "graph/support.h"
#include "interpret/interpret.h"

namespace lissom::graph_test {
namespace {

using namespace graph;
using Fn = kernel::Function;
using kernel::Scope;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using testing::Optional;

const Dim n = Dim::symbol("n");

// out[i * stride] = function(in[i])
kernel::Kernel strided_map(Fn function, int64_t stride) {
  const Dim count = Dim::symbol("count");
  const Dim i = Dim::index("i", count);
  const auto in = make_buffer("in", DType::F32, {count}, Scope::Input, 4);
  const auto out = make_buffer("out", DType::F32, {count}, Scope::Output, 4, {stride});
  return {.name = "k",
          .parameters = {in, out},
          .sizes = {count},
          .body = {kernel::Block{{i}, {{out, {i}, kernel::apply(function, {load(in, {i})})}}}}};
}

// A module that writes every other element of its output, once `call` has added the call.
Module fused(const std::function<void(Builder&, Value x, Value odd)>& call, Fn function = Fn::Neg) {
  Builder build;
  const Value x = build.input("x", DType::F32, {n});
  const Value y = build(Alloc{DType::F32, {2 * n}});
  call(build, x, build(View{{n}, {2}, 1}, {y}));
  return {std::move(build).finish({{"y", y}}), {{"k", strided_map(function, 2)}}};
}

void good_call(Builder& build, Value x, Value odd) { build.add(Call{"k", {n}}, {x, odd}); }

TEST(Verify, HoldsACallAgainstItsKernel) {
  EXPECT_NO_THROW(verify(fused(good_call)));
  using Operands = std::function<std::vector<Value>(Builder&, Value x, Value odd)>;
  const auto expect_error = [](const Call& call, const Operands& operands, const char* text) {
    const Module module = fused(
        [&](Builder& build, Value x, Value odd) { build.add(call, operands(build, x, odd)); });
    EXPECT_THAT([&] { verify(module); }, FailsWith(text));
  };
  const Operands usual = [](Builder&, Value x, Value odd) { return std::vector{x, odd}; };
  const auto into = [](const Alloc& alloc) -> Operands {
    return [=](Builder& build, Value x, Value) { return std::vector{x, build(alloc)}; };
  };
  expect_error({"other", {n}}, usual, "there is no kernel named other");
  expect_error({"k", {}}, usual, "k takes 1 size, got 0");
  expect_error({"k", {n + 1}}, usual, "parameter in of k: expected f32[n + 1], got f32[n]");
  expect_error({"k", {Dim::symbol("m")}}, usual, "nothing gives the size m a value");
  expect_error({"k", {n}}, into({DType::F16, {n}}), "expected f32[n], got f16[n]");
  expect_error({"k", {n}}, into({DType::F32, {n}}), "expected the strides [2], got [1]");
  expect_error(
      {"k", {n}}, [](Builder&, Value x, Value) { return std::vector{x}; }, "takes 2 operands");
  expect_error(
      {"k", {n}}, [](Builder&, Value x, Value) { return std::vector{x, x}; },
      "cannot write to this input");
  expect_error(
      {"k", {n}},
      [](Builder& build, Value x, Value odd) { return std::vector{map(build, Fn::Abs, {x}), odd}; },
      "the result of map is not stored anywhere");
}

TEST(Verify, RefusesAViewOfAnInput) {
  const Module module =
      fused([](Builder& build, Value x, Value) { build(View{{n}, {1}, 0}, {x}); });
  EXPECT_THAT([&] { verify(module); }, FailsWith("a view must be of an alloc"));
}

TEST(Builder, WantsInputsFirst) {
  Builder build;
  scalar(build, DType::F32, 1);
  EXPECT_THAT([&] { build.input("x", DType::F32, {}); }, FailsWith("inputs must come before"));
}

TEST(FirstDifference, SeesOperationsAndKernelsButNotOrigins) {
  const Module module = fused(good_call);
  const auto renamed = [](Builder& build, Value x, Value odd) {
    build.set_origin("elsewhere");
    good_call(build, x, odd);
  };
  const auto swapped = [](Builder& build, Value x, Value odd) { good_call(build, odd, x); };
  EXPECT_EQ(first_difference(module, fused(renamed)), std::nullopt);
  EXPECT_THAT(first_difference(module, fused(swapped)), Optional(HasSubstr("operands differ")));
  EXPECT_THAT(first_difference(module, fused(good_call, Fn::Abs)),
              Optional(HasSubstr("the kernel k differs")));
}

TEST(Op, ComparesAndHashesByAttributes) {
  const Op a = Constant{tensor(DType::F32, {2}, {1, NAN})};
  const Op b = Constant{tensor(DType::F32, {2}, {1, NAN})};
  EXPECT_TRUE(a == b);
  EXPECT_EQ(hash(a), hash(b));
  EXPECT_FALSE(a == Op(Constant{tensor(DType::F32, {2}, {1, 2})}));
  EXPECT_FALSE(Op(Attention{0.5}) == Op(Attention{0.25}));
  EXPECT_TRUE(find_op("attention") == Op(Attention{}));
  EXPECT_FALSE(find_op("softmax"));
}

TEST(Rebuild, ReplacesValuesAndKeepsTheirTypes) {
  Builder build;
  const Value x = build.input("x", DType::F32, {n});
  const Value negated = map(build, Fn::Neg, {x});
  const Function before = std::move(build).finish({{"y", map(build, Fn::Mul, {negated, negated})}});
  EXPECT_EQ(find_users(before)[negated.node->position].size(), 2);

  const auto replace_negation = [&](DType dtype) {
    return rebuild(before, [&](Builder& to, const Node& node, const std::vector<Value>& operands) {
      return &node == negated.node ? cast(to, operands[0], dtype) : Value();
    });
  };
  const Function after = replace_negation(DType::F32);
  EXPECT_THAT(after.outputs[0].value.node->operands, ElementsAre(after.inputs[0], after.inputs[0]));
  EXPECT_THROW(replace_negation(DType::F16), InternalError);
}

TEST(Interpret, RunsCallsAndLeavesNanWhereNothingIsWritten) {
  const std::vector inputs = {tensor(DType::F32, {2}, {3, -4})};
  EXPECT_THAT(values_of(interpret::run(fused(good_call), inputs)[0]),
              ElementsAre(IsNan(), -3, IsNan(), 4));
}

TEST(Interpret, RefusesAnInputOfTheWrongType) {
  const std::vector inputs = {tensor(DType::F32, {1, 1}, {3})};
  EXPECT_THAT([&] { interpret::run(fused(good_call), inputs); },
              FailsWith("input \"x\" must be f32[n], got f32[1, 1]"));
}

}  // namespace
}  // namespace lissom::graph_test
