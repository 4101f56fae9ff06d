// Which program a machine gets, and which plan a call.
#include "runtime/selection.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

#include "fake_cuda/fake_cuda.h"
#include "runtime/footprint.h"
#include "runtime/program_file.h"
#include "runtime/programs.h"

namespace lissom::runtime {
namespace {

using testing::HasSubstr;

// For up to 8 rows the example as it is, and for more a copy with larger buffers and other origins.
Program with_two_plans(DeviceKind device) {
  Program program = example(device);
  const Dim n = program.inputs[0].shape[0];
  for (Step step : example(device).steps) {
    if (auto* launch = std::get_if<Launch>(&step)) launch->origin += " many";
    program.steps.push_back(std::move(step));
  }
  program.buffers.push_back({1024 * n, {}});
  program.buffers.push_back({1024 * n, {0}});
  program.plans = {{"few", less_equal(n, 8), 0, 5, 0, 2}, {"many", 1, 5, 10, 2, 4}};
  return program;
}

Program through_a_file(const Program& program) {
  const std::string path = str("{}lissom-selection-{}.lsm", testing::TempDir(), getpid());
  save_programs({&program, 1}, path);
  Program loaded = load_programs(path).at(0);
  std::filesystem::remove(path);
  return loaded;
}

Program named(Program program, const std::string& target, int architecture) {
  program.target = target;
  program.architecture = architecture;
  return program;
}

// Its cubins are nothing that the driver could run.
Program with_ptx(Program program) {
  for (Code& code : program.code) {
    code.ptx = std::exchange(code.bytes, share(std::string(sizeof(fake_cuda::Cubin), '\0')));
  }
  return program;
}

TEST(Plans, ACallTakesTheFirstWhoseGuardHolds) {
  for (const DeviceKind device : {DeviceKind::Cpu, DeviceKind::Cuda}) {
    Context context(Model(through_a_file(with_two_plans(device)), {.poison = true}));
    for (const int64_t rows : {8, 9, 1, 100, 8, 9}) {
      const Case given(rows, {0});
      const auto run = [&] { EXPECT_EQ(context.run(given.tensors()), given.expected()); };
      const std::vector<LaunchTime> launches = context.profile(run, 1);
      ASSERT_EQ(launches.size(), 4);
      EXPECT_EQ(launches[0].origin, rows <= 8 ? "copy" : "copy many");
    }
    EXPECT_EQ(context.statistics().shapes_prepared, 4);
  }
}

TEST(Plans, EachHasItsOwnArena) {
  const Program program = with_two_plans(DeviceKind::Cpu);
  EXPECT_EQ(footprint(program, Case(8, {}).inputs).arena_bytes, 2 * 256);
  EXPECT_EQ(footprint(program, Case(9, {}).inputs).arena_bytes, 2 * 9 * 1024);
}

TEST(Plans, MustLieInTheProgramAndTakeEveryCall) {
  Program program = with_two_plans(DeviceKind::Cpu);
  program.plans[0].end_step = 11;
  EXPECT_THAT(error_of([&] { verify(program); }), HasSubstr("do not exist"));
  program.plans[0].end_step = 5;
  program.plans.pop_back();
  EXPECT_EQ(error_of([&] { verify(program); }), "some calls would have no plan");
}

TEST(Targets, TheBestThatFitsIsTakenInAnyOrder) {
  const int level = find_device(DeviceKind::Cpu).architecture;
  const Program cpu = example(DeviceKind::Cpu);
  std::vector programs = {named(cpu, "less", level - 1), named(cpu, "same", level),
                          named(cpu, "more", level + 1)};
  EXPECT_EQ(best_program(programs, 0).target, "same");
  std::ranges::reverse(programs);
  EXPECT_EQ(best_program(programs, 0).target, "same");

  const Program gpu = example(DeviceKind::Cuda);
  programs = {with_ptx(named(gpu, "sm_80", 80)), gpu, named(gpu, "sm_100", 100)};
  EXPECT_EQ(best_program(programs, 0).target, "sm_90");
}

TEST(Targets, WhenNoneFitsTheErrorNamesThemAndTheMachine) {
  const Program gpu = example(DeviceKind::Cuda);
  const std::vector programs = {named(gpu, "sm_86", 86), with_ptx(named(gpu, "sm_100", 100))};
  EXPECT_EQ(error_of([&] { best_program(programs, 0); }),
            "the model was compiled for sm_86 and sm_100, which Fake GPU cannot run; compile it "
            "for sm_90");
}

TEST(Targets, ALaterGpuRunsThePtx) {
  const Program program = with_ptx(named(example(DeviceKind::Cuda), "sm_80", 80));
  Context context{Model(through_a_file(program))};
  const Case given(5, {4, 0});
  EXPECT_EQ(context.run(given.tensors()), given.expected());
}

TEST(Weights, AreUploadedOnceForModelsThatShareThem) {
  const Program program = example(DeviceKind::Cuda);
  const Case given(5, {4, 0});
  std::optional<Model> first(std::in_place, program);
  // Only an upload would see this.
  std::memset(const_cast<std::byte*>(program.constants[0].data.get()), 0,
              program.constants[0].size);
  std::optional<Context> second(std::in_place, Model(program));
  first.reset();
  EXPECT_EQ(second->run(given.tensors()), given.expected());
  second.reset();
  EXPECT_NE(Context(Model(program)).run(given.tensors()), given.expected());
}

}  // namespace
}  // namespace lissom::runtime
