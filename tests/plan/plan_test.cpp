#include <gmock/gmock.h>

#include <cstring>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/builder.h"
#include "plan/plan.h"
#include "runtime/footprint.h"

namespace lissom::plan {
namespace {

using graph::Value;
using runtime::Launch;
using runtime::Program;
using runtime::Space;
using testing::ElementsAre;

// The planner looks only at how a kernel is launched, so this one computes nothing.
kernel::Kernel idle_kernel(const std::string& name, bool waits) {
  const Dim count = Dim::symbol("count");
  kernel::Builder build(name, {count});
  build.grid_index("block", ceil_div(count, 8));
  build.thread_index(64);
  build.allocate("tile", DType::F32, {32}, kernel::Scope::Shared);
  build.kernel().cluster = 2;
  if (name == "padded") build.kernel().reserved_shared = 100 << 10;
  if (waits) build.run("wait_for_previous");
  return std::move(build).finish();
}

class Plan : public testing::Test {
 protected:
  Value alloc(const Dim& count) { return build(graph::Alloc{DType::F32, {count}}); }
  void call(std::vector<Value> operands, const std::string& kernel = "plain") {
    build.add(graph::Call{kernel, {3 * n}}, std::move(operands));
  }

  Program plan(std::vector<graph::Output> outputs, std::string_view target = "x86-64") {
    graph::Module module{.main = std::move(build).finish(std::move(outputs))};
    Code code;
    for (const std::string name : {"plain", "waiting", "padded", "unused"}) {
      module.kernels.emplace(name, idle_kernel(name, name == "waiting"));
      code.emplace(name, "code of " + name);
    }
    Program program = make_program(module, kernel::find_target(target), code, {{n, 64}});
    runtime::verify(program);
    return program;
  }

  static int64_t arena_at(const Program& program, int64_t size) {
    const runtime::Array input = {"x", DType::F32, {&size, 1}};
    return runtime::footprint(program, {&input, 1}).arena_bytes;
  }

  static const Launch& launch_at(const Program& program, int step) {
    return std::get<Launch>(program.steps.at(step));
  }

  const Dim n = Dim::symbol("n");
  graph::Builder build;
  const Value x = build.input("x", DType::F32, {n});
};

TEST_F(Plan, EveryOtherPaddedLaunchTakesOverHalfOfSharedMemory) {
  const Value y = alloc(n);
  for (const char* kernel : {"padded", "padded", "padded", "plain", "padded"}) call({y}, kernel);
  std::vector<int64_t> kilobytes;
  for (const runtime::Step& step : plan({{"y", y}}, "sm_90").steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch != nullptr) kilobytes.push_back(launch->shared_bytes.value() >> 10);
  }
  EXPECT_THAT(kilobytes, ElementsAre(113, 100, 113, 0, 113));
}

TEST_F(Plan, ALaunchIsItsKernelsAtTheSizesOfTheCall) {
  const Value y = alloc(2 * n);
  build.set_origin("node \"a\"");
  build.require(less(n, 9), "{} is too many", {n});
  call({x, build(graph::View{{n}, {1}, n}, {y})}, "waiting");
  call({y});
  call({y}, "waiting");
  const Program program = plan({{"y", y}});

  EXPECT_EQ(std::get<runtime::Check>(program.steps.at(0)).origin, "node \"a\"");
  const Launch& launch = launch_at(program, 1);
  EXPECT_EQ(launch.origin, "node \"a\"");
  EXPECT_THAT(launch.grid, ElementsAre(ceil_div(3 * n, 8)));
  EXPECT_THAT(launch.sizes, ElementsAre(3 * n));
  EXPECT_EQ(launch.threads, 64);
  EXPECT_EQ(launch.cluster, 2);
  EXPECT_EQ(launch.shared_bytes, 128);
  EXPECT_EQ(launch.addresses.at(0).space, Space::Input);
  EXPECT_EQ(launch.addresses.at(1).space, Space::Output);
  EXPECT_EQ(launch.addresses.at(1).offset, 4 * n);
  EXPECT_TRUE(launch.waits);
  EXPECT_FALSE(launch_at(program, 2).waits);

  EXPECT_EQ(program.code.size(), 2);
  EXPECT_EQ(program.code.at(launch_at(program, 3).kernel).bytes.text(), "code of waiting");
  EXPECT_TRUE(program.buffers.empty());
}

TEST_F(Plan, ABufferLivesFromItsFirstCallToItsLastViewsIncluded) {
  const std::vector<Value> values = {alloc(n), alloc(n), alloc(n), alloc(n), alloc(1000 * n)};
  const Value y = alloc(n);
  call({x, values[0]});
  call({values[0], values[1]});
  call({values[1], values[2]});
  call({values[2], values[3]});
  call({values[3], build(graph::View{{1}, {1}, 0}, {values[0]}), y});
  const Program program = plan({{"y", y}});
  EXPECT_EQ(program.buffers.size(), 4);
  EXPECT_EQ(arena_at(program, 64), 3 * 256);
  EXPECT_EQ(arena_at(program, 6400), 3 * 25600);
}

TEST_F(Plan, ConstantsAreMadeDenseAndAlignedAndStoredOnce) {
  Tensor numbers(DType::F32, {7});
  for (int i = 0; i < 7; ++i) numbers.set_int(i, i);
  const Value transposed = build(graph::Constant{numbers.view({2, 2}, {1, 2})});
  const Value unaligned = build(graph::Constant{numbers.view({2}, {1}, 5)});
  const Value repeated = build(graph::Constant{numbers.view({2, 2}, {1, 2}).dense()});
  build(graph::Constant{numbers});
  call({transposed, unaligned, repeated, transposed});
  const Program program = plan({});

  std::vector<std::vector<float>> constants;
  for (const SharedBytes& bytes : program.constants) {
    constants.emplace_back(bytes.size / sizeof(float));
    std::memcpy(constants.back().data(), bytes.data.get(), bytes.size);
  }
  EXPECT_THAT(constants, ElementsAre(ElementsAre(0, 2, 1, 3), ElementsAre(5, 6)));
  const auto is = [](int index) { return testing::Field(&runtime::Address::index, index); };
  EXPECT_THAT(launch_at(program, 0).addresses, ElementsAre(is(0), is(1), is(0), is(0)));
}

TEST_F(Plan, AGpuRefusesTensorsBeyondItsIndices) {
  build.set_origin("node \"wide\"");
  call({x, alloc(n * 1024), alloc(5)});
  const Program program = plan({}, "sm_90");
  EXPECT_NO_THROW(arena_at(program, (1 << 21) - 1));
  EXPECT_THAT([&] { arena_at(program, 1 << 21); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(
                  "node \"wide\": a tensor of 2147483648 elements is too large")));
}

TEST_F(Plan, AGpuRefusesSizesBeyondItsIndices) {
  call({x});
  const Program program = plan({}, "sm_90");
  EXPECT_NO_THROW(arena_at(program, 1 << 29));
  EXPECT_THAT([&] { arena_at(program, 1 << 30); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("size 3221225472 is too large")));
}

TEST_F(Plan, AnOutputMustBeAnAllocOfItsOwn) {
  const Value y = alloc(n);
  EXPECT_THROW(plan({{"y", y}, {"again", y}}), Error);
}

}  // namespace
}  // namespace lissom::plan
