#include <gmock/gmock.h>

#include "base/error.h"
#include "kernel/builder.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class Loops : public testing::Test {
 protected:
  void expect_refused(const std::string& message) {
    const Kernel kernel = std::move(build).finish();
    EXPECT_THAT([&] { verify(kernel); }, ThrowsMessage<Error>(HasSubstr("@copy: " + message)));
  }

  Dim n = Dim::symbol("n");
  Builder build{"copy", {n}};
  Buffer in = build.parameter({"in", DType::F32, {n}, {}, Scope::Input, 16});
  Buffer out = build.parameter({"out", DType::F32, {n}, {}, Scope::Output, 16});
};

TEST_F(Loops, ACopyVerifies) {
  build.loop("i", n, [&](const Dim& i) { build.store(out, {i}, build.let("v", load(in, {i}))); });
  EXPECT_NO_THROW(verify(std::move(build).finish()));
}

TEST_F(Loops, AnIndexEndsWithItsLoop) {
  Dim escaped;
  build.loop("i", n, [&](const Dim& i) { escaped = i; });
  build.store(out, {escaped}, constant({}, 1));
  expect_refused("i is used where it is not declared");
}

TEST_F(Loops, AValueEndsWithItsBranch) {
  Expr escaped;
  build.when(less(0, n), [&] { escaped = build.let("v", load(in, {0})); });
  build.store(out, {0}, escaped);
  expect_refused("v is used where it is not declared");
}

TEST_F(Loops, InputsAreNotWritten) {
  build.store(in, {0}, constant({}, 1));
  expect_refused("in is only for reading");
}

TEST_F(Loops, AStoreDoesNotConvert) {
  build.store(out, {0}, size(n));
  expect_refused("out holds f32, got i64");
}

TEST_F(Loops, RegistersHaveAConstantSize) {
  build.allocate("row", DType::F32, {n}, Scope::Local);
  expect_refused("the local buffer row must have a constant size");
}

TEST_F(Loops, ReductionsBelongInBlocks) {
  const Dim k = Dim::index("k", n);
  const Expr sum = reduce(Reducer::Sum, {k}, {load(in, {k})});
  EXPECT_EQ(free_symbols(sum), Shape{n});
  build.store(out, {0}, sum);
  expect_refused("reduce, choose and lookup need a block");
}

TEST_F(Loops, SharedBuffersAreAlignedAndApart) {
  build.allocate("bytes", DType::U8, {3}, Scope::Shared);
  build.allocate("row", DType::F32, {n}, Scope::Shared, 16);
  const SharedLayout layout = shared_layout(std::move(build).finish());
  EXPECT_EQ(layout.offsets.at(1).second, 16);
  EXPECT_EQ(layout.bytes, 4 * n + 16);
}

TEST(Expressions, RefuseOperandsThatDoNotSuit) {
  const Expr half = constant({DType::F16}, 1);
  EXPECT_THAT([&] { return half + half; }, ThrowsMessage<Error>(HasSubstr("cast to f32 first")));
  EXPECT_THROW(constant({DType::F32, 4}, 1) + constant({DType::F32, 8}, 1), Error);
  EXPECT_THROW(constant({}, 1) + size(1), Error);
  EXPECT_THROW(bitcast(half, {DType::U32}), Error);
}

}  // namespace
}  // namespace lissom::kernel
