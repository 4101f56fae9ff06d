// The mistakes that the simulator is there to catch.
#include <gmock/gmock.h>

#include <cmath>

#include "base/error.h"
#include "gpu/harness.h"
#include "interpret/simulate.h"
#include "text/text.h"

namespace lissom::gpu_test {
namespace {

constexpr std::string_view kHead = R"(
graph main(%x: f32[256]) {
  %y = alloc() type=f32 shape=[256]
  call(%x, %y) kernel="k"
  return y = %y
}
kernel k[](input x: f32[256] align=16, output y: f32[256] align=16) {
  thread t < 64
  shared s: f32[256] align=16
  shared ready: u64[1] align=8
)";

// The error that the body meets, or else what it does to x.
std::string outcome(std::string_view body, std::string_view start = "@wait_for_previous()") {
  const graph::Module module = text::parse(str("{}{}\n{}\n}}", kHead, start, body));
  const std::vector<Tensor> x = {random_tensor(DType::F32, {256})};
  try {
    const Tensor y = interpret::simulate(module, kernel::find_target("sm_90"), x)[0];
    return std::isnan(y.get_float(0)) ? "nan" : y == x[0] ? "copies" : "changes";
  } catch (const Error& error) {
    return error.what();
  }
}

using testing::HasSubstr;

TEST(Simulator, ChecksAddresses) {
  EXPECT_EQ(outcome("y[4*t] = x[4*t; lanes=4]"), "copies");
  EXPECT_THAT(outcome("bind u = size<i32>(t)\n y[4*t] = x[4*u + 4; lanes=4]"),
              HasSubstr("thread 63 is out of bounds"));
  EXPECT_EQ(outcome("y[4*t] = x[4*t + 4; lanes=4, if=(t < 63)]"), "changes");
  EXPECT_THAT(outcome("y[4*t] = x[2*t; lanes=4]"), HasSubstr("thread 1 is misaligned"));
  EXPECT_THAT(outcome("local l: f32[4] align=4\n bind u = size<i32>(t)\n l[u] = x[t]"),
              HasSubstr("thread 4 is out of bounds"));
}

TEST(Simulator, FillsFreshMemoryWithNan) {
  EXPECT_EQ(outcome("y[t] = s[t]"), "nan");
  EXPECT_EQ(outcome("local l: f32[1] align=4\n y[t] = l[0]"), "nan");
}

TEST(Simulator, WantsTheWaitFirst) {
  EXPECT_THAT(outcome("y[t] = x[t]\n @wait_for_previous()", ""),
              HasSubstr("touches x before it has waited"));
  EXPECT_THAT(outcome("s[t] = f32(1)", "if t == 1000 { @wait_for_previous() }"),
              HasSubstr("ends without having waited"));
}

TEST(Simulator, FindsMissingBarriers) {
  const std::string fill = "s[252 - 4*t] = x[252 - 4*t; lanes=4]\n";
  const std::string drain = "y[4*t] = s[4*t; lanes=4]\n";
  EXPECT_EQ(outcome(fill + "@barrier()\n" + drain), "copies");
  EXPECT_THAT(outcome(fill + drain), HasSubstr("with no barrier since warp 0"));
  EXPECT_THAT(outcome(fill + "@barrier()\n" + drain + fill),
              HasSubstr("with no barrier since warp 1"));
}

TEST(Simulator, FindsBarriersThatNotAllReach) {
  EXPECT_THAT(outcome("if (t < 32) {\n @barrier()\n }"), HasSubstr("waits for ever"));
  EXPECT_THAT(outcome("if (t < 5) {\n @barrier()\n }"), HasSubstr("without the rest of its warp"));
  EXPECT_THAT(outcome("if (t < 5) {\n y[t] = @shuffle_xor<1>(x[t])\n }"),
              HasSubstr("part of a warp"));
}

TEST(Simulator, FindsReadsOfCopiesInFlight) {
  const auto after_copy = [](std::string_view waits) {
    return outcome(
        str("@copy_async<0>(&s[252 - 4*t], &x[252 - 4*t], bool(true))\n @commit_copies()\n"
            "{}\n y[4*t] = s[4*t; lanes=4]",
            waits));
  };
  EXPECT_EQ(after_copy("@wait_copies<0>()\n @barrier()"), "copies");
  EXPECT_THAT(after_copy("@wait_copies<1>()\n @barrier()"), HasSubstr("may be in flight"));
  EXPECT_THAT(after_copy("@barrier()\n @wait_copies<0>()"), HasSubstr("may be in flight"));
}

TEST(Simulator, CountsBytesOnMbarriers) {
  const auto bulk_copy = [](int expected, std::string_view waits) {
    return outcome(str(
        "if (t == 0) {{\n @mbarrier_init<1>(&ready[0])\n @mbarrier_fence()\n"
        "@mbarrier_expect(&ready[0], i32({}))\n @bulk_copy(&s[0], &x[0], i32(1024), &ready[0])\n"
        "}}\n {}\n y[4*t] = s[4*t; lanes=4]",
        expected, waits));
  };
  const std::string wait = "@mbarrier_wait(&ready[0], i32(0))";
  EXPECT_EQ(bulk_copy(1024, "@barrier()\n" + wait), "copies");
  EXPECT_THAT(bulk_copy(2048, "@barrier()\n" + wait), HasSubstr("waits for ever"));
  EXPECT_THAT(bulk_copy(1024, "@barrier()"), HasSubstr("may be in flight"));
  EXPECT_THAT(bulk_copy(1024, wait), HasSubstr("no barrier since it was initialised"));
}

TEST(Simulator, RunsLoopsOfUnequalLengths) {
  EXPECT_EQ(
      outcome("for i < 3 + 2*(t%2) {\n y[t//2*8 + 3*(t%2) + i] = x[t//2*8 + 3*(t%2) + i]\n }"),
      "copies");
}

}  // namespace
}  // namespace lissom::gpu_test
