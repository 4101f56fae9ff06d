#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/views.h"
#include "graph/support.h"

namespace lissom::graph_test {
namespace {

using namespace graph;
using Fn = kernel::Function;
using testing::ElementsAre;
using testing::IsEmpty;

const Dim n = Dim::symbol("n");
const Dim m = Dim::symbol("m");

class Types : public testing::Test {
 protected:
  Value any(const Shape& shape, DType dtype = DType::F32) {
    return broadcast_to(build, scalar(build, dtype, 0), shape);
  }
  std::string type(Op op, std::vector<Value> operands) {
    return to_string(build(std::move(op), std::move(operands)).type());
  }
  void expect_error(const Op& op, const std::vector<Value>& operands, const std::string& text) {
    EXPECT_THAT([&] { build(op, operands); }, FailsWith(text));
  }
  std::vector<std::string> checks() { return checks_in(std::move(build).finish({})); }

  Builder build;
};

TEST_F(Types, FollowFromSymbolicSizesWithoutChecks) {
  const Value x = any({n, 4, m});
  EXPECT_EQ(type(Transpose{{2, 0, 1}}, {x}), "f32[m, n, 4]");
  EXPECT_EQ(type(Reshape{{2 * n, 2 * m}}, {x}), "f32[2*n, 2*m]");
  EXPECT_EQ(type(Concat{2}, {x, any({n, 4, 3})}), "f32[n, 4, m + 3]");
  EXPECT_EQ(type(Pad{{0, 1, n}, {0, 2, 0}}, {x, any({})}), "f32[n, 7, m + n]");
  EXPECT_EQ(type(Gather{1}, {x, any({5, n}, DType::I32)}), "f32[n, 5, n, m]");
  EXPECT_EQ(type(Reduce{kernel::Reducer::Max, {0, 2}}, {x}), "f32[1, 4, 1]");
  EXPECT_EQ(type(MatMul{}, {x, any({m, 9})}), "f32[n, 4, 9]");
  EXPECT_EQ(type(Attention{}, {x, any({n, 7, m}), any({n, 7, 2})}), "f32[n, 4, 2]");
  EXPECT_EQ(type(Conv{2, {{2}, {1}, {1}, {1}}}, {x, any({6, 2, 3})}), "f32[n, 6, (m + 1)//2]");
  EXPECT_THAT(checks(), IsEmpty());
}

TEST_F(Types, HalfTypesStay) {
  const Value x = any({n}, DType::F16);
  EXPECT_EQ(type(Map{Fn::Add}, {x, x}), "f16[n]");
  EXPECT_EQ(type(Map{Fn::Less}, {x, x}), "bool[n]");
  expect_error(Map{Fn::Add}, {x, any({n})}, "element types must be equal, got f16 and f32");
}

TEST_F(Types, AnErrorNamesTheOriginTheRuleAndTheOperands) {
  build.set_origin("node \"proj\" (MatMul)");
  expect_error(MatMul{}, {any({n, 768}), any({512, 768})},
               "node \"proj\" (MatMul): the inner sizes must be equal, got 768 and 512 "
               "(in matmul of f32[n, 768], f32[512, 768])");
}

TEST_F(Types, RefuseWhatCannotBeRight) {
  const Value x = any({2, 4, 5});
  expect_error(Map{Fn::Add}, {x}, "expected 2 operands");
  expect_error(Map{Fn::Add}, {x, any({2, 4, 1})}, "got 5 and 1");
  expect_error(Map{Fn::Exp}, {any({2}, DType::I32)}, "exp does not take i32");
  expect_error(Reshape{{41}}, {x}, "got 40 and 41");
  expect_error(Reshape{{-8, -5}}, {x}, "cannot be negative");
  expect_error(Transpose{{0, 1, 1}}, {x}, "no order of the axes");
  expect_error(Broadcast{{2, 8, 5}}, {x}, "4 does not broadcast to 8");
  expect_error(Slice{2, 1, 3, 2}, {x}, "elements 1 to 5 lie outside an axis of size 5");
  expect_error(Slice{2, 1, 3, -1}, {x}, "elements 1 to -1 lie outside");
  expect_error(Concat{3}, {x, x}, "has no axis 3");
  expect_error(Concat{0}, {x, any({2, 4})}, "expected rank 3");
  expect_error(Gather{0}, {x, x}, "indices must be integers");
  expect_error(Gather{0}, {any({0}), any({1}, DType::I64)}, "from an empty axis");
  expect_error(Reduce{kernel::Reducer::Sum, {1, 0}}, {x}, "distinct and in order");
  expect_error(Conv{1, {{1}, {1}, {0}, {0}}}, {x, any({6, 3, 3})}, "got 4 and 3");
  expect_error(Conv{4, {{1}, {1}, {0}, {0}}}, {x, any({6, 1, 3})}, "6 filters do not divide");
  expect_error(Pool{kernel::Reducer::Max, {9}, {{1}, {1}, {0}, {0}}}, {x}, "does not fit");
}

TEST_F(Types, CodesAreNotSummedAsIfTheyWereNumbers) {
  const Value x = build(Bitcast{DType::F8E4M3FN}, {any({2, 2, 2}, DType::U8)});
  const std::string message = "expected numbers, got f8e4m3fn";
  expect_error(Reduce{kernel::Reducer::Sum, {0}}, {x}, message);
  expect_error(Pool{kernel::Reducer::Max, {1}, {{1}, {1}, {0}, {0}}}, {x}, message);
  expect_error(MatMul{}, {x, x}, message);
}

TEST_F(Types, WhatCannotBeProvedIsCheckedOnce) {
  build(MatMul{}, {any({2, n}), any({m, 2})});
  build(MatchCast{{m}}, {any({n})});
  EXPECT_THAT(checks(), ElementsAre("(m == n)"));
}

TEST_F(Types, UnknownSizesThatBroadcastAreNotTakenToBeEqual) {
  EXPECT_EQ(map(build, Fn::Add, {any({n}), any({m})}).shape(), Shape{broadcast(n, m)});
  EXPECT_THAT(checks(), testing::Not(testing::Contains("(m == n)")));
}

TEST_F(Types, SizesThatCannotStretchTakeTheSimplerSpelling) {
  const Value sum = map(build, Fn::Add, {any({min(n, 512)}), any({n})});
  EXPECT_EQ(sum.shape(), Shape{n});
  EXPECT_NE(sum.operand(0).made_by<MatchCast>(), nullptr);
  EXPECT_THAT(checks(), ElementsAre("(n == min(n, 512))"));
}

TEST(Reshape, LeavesTheIndicesOfUntouchedAxesAlone) {
  const Type in{DType::F32, {n, m, 1, 384}};
  const Type out{DType::F32, {n, 1, m, 12, 32}};
  Shape at;
  for (const Dim& size : out.shape) at.push_back(Dim::index(str("i{}", at.size()), size));
  EXPECT_EQ(Reshape{out.shape}.source(in, out, at), (Shape{at[0], at[2], 0, 32 * at[3] + at[4]}));
}

class Elements : public Types {
 protected:
  static std::string of(Value value) {
    return value.type().elements ? str("{}", *value.type().elements) : "unknown";
  }
  Value sizes(Shape values) { return size_vector(build, std::move(values)); }
};

TEST_F(Elements, PassThroughShapeArithmetic) {
  const Value shape = sizes({n, m, 384});
  const Value picked = build(Gather{0}, {shape, sizes({-1, 0})});
  const Value joined = build(Concat{0}, {slice(build, shape, 0, 1, 1), picked, sizes({-1})});
  EXPECT_EQ(of(joined), "[m, 384, n, -1]");
  const Value open = map(build, Fn::Equal, joined, -1);
  EXPECT_EQ(of(map(build, Fn::Select, {open, build(Iota{4}), joined})), "[m, 384, n, 3]");
  EXPECT_EQ(of(reduce(build, kernel::Reducer::Product, shape, {0})), "[384*m*n]");
  EXPECT_EQ(of(map(build, Fn::Div, shape, 2)), "[n//2, m//2, 192]");
  EXPECT_THAT(checks(), IsEmpty());
}

TEST_F(Elements, DivideTowardsZero) {
  const Value values = sizes({7, -7, 7, -7, 7});
  const Value by = sizes({2, 2, -2, -2, 0});
  EXPECT_EQ(of(map(build, Fn::Div, {values, by})), "[3, -3, -3, 3, 0]");
  EXPECT_EQ(of(map(build, Fn::Rem, {values, by})), "[1, -1, 1, -1, 0]");
}

TEST_F(Elements, OfAStridedSizeAreThoseOfTheConvolution) {
  const Value size = map(build, Fn::Add, map(build, Fn::Div, sizes({n - 1}), 2), 1);
  EXPECT_EQ(of(size), "[(n + 1)//2]");
  EXPECT_THAT(checks(), ElementsAre("(0 < n)"));
}

TEST_F(Elements, AreUnknownWhereTheyMayWrapOrComeFromFloats) {
  EXPECT_EQ(of(cast(build, sizes({n}), DType::U8)), "unknown");
  EXPECT_EQ(of(cast(build, sizes({300}), DType::I8)), "unknown");
  EXPECT_EQ(of(map(build, Fn::Add, sizes({INT64_MAX}), 1)), "unknown");
  EXPECT_EQ(of(cast(build, cast(build, sizes({n}), DType::F16), DType::I64)), "unknown");
  EXPECT_EQ(of(build(Gather{0}, {sizes({n, m}), sizes({2})})), "unknown");
}

TEST_F(Elements, InI32AreCheckedToFit) {
  EXPECT_EQ(of(cast(build, sizes({n}), DType::I32)), "[n]");
  EXPECT_THAT(checks(), ElementsAre("(n < 2147483648)"));
}

}  // namespace
}  // namespace lissom::graph_test
