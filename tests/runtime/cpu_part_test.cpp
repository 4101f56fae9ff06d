// One program on the fake GPU and the CPU. The GPU works only when something waits for it, so a
// missing wait shows as a wrong result.
#include "runtime/cpu_part.h"

#include "fake_cuda/fake_cuda.h"
#include "runtime/program_file.h"
#include "runtime/programs.h"

namespace lissom::runtime {
namespace {

using testing::HasSubstr;

// The example three times over, each on the result of the last: on the GPU, the CPU and the GPU.
Program across_devices() {
  Program program = example(DeviceKind::Cuda);
  const Program on_cpu = example(DeviceKind::Cpu);
  const int steps = static_cast<int>(program.steps.size());
  for (Step step : on_cpu.steps) {
    if (auto* launch = std::get_if<Launch>(&step)) {
      launch->kernel += static_cast<int>(program.code.size());
      launch->origin += " on the CPU";
      for (Address& address : launch->addresses) {
        if (address.space == Space::Constant) address.index = 1;
      }
    }
    program.steps.push_back(std::move(step));
  }
  for (const Code& code : on_cpu.code) program.code.push_back({code.name, code.bytes, {}, 1});
  program.constants.push_back(on_cpu.constants[0]);

  program.stretches = {{0, steps, 0, 2, program.inputs, program.outputs},
                       {steps, 2 * steps, 0, 2, program.inputs, program.outputs}};
  const Shape sizes = {program.inputs[0].shape[0], program.inputs[1].shape[0]};
  const auto run = [&](int stretch, int x, std::vector<int> results) {
    return Instruction{
        .operands = {x, 1}, .results = std::move(results), .sizes = sizes, .number = stretch};
  };
  program.script = {run(0, 0, {4, 5}), run(1, 4, {6, 7}), run(0, 6, {2, 3})};
  program.slots = 8;
  return program;
}

void expect_right(Context& context, int64_t rows, const std::vector<int64_t>& picks) {
  const Case given(rows, picks, 1);
  Case last(rows, picks, 1);
  for (int i = 0; i < 2; ++i) last.x = last.expected()[0];
  EXPECT_EQ(context.run(given.tensors()), last.expected());
}

TEST(CpuPart, RunsBetweenTheStretchesOfTheGpu) {
  Context context(Model(across_devices(), {.poison = true}));
  for (const int64_t rows : {3, 3, 3, 97, 1}) {
    fake_cuda::take_counters();
    expect_right(context, rows, {0, rows - 1});
    EXPECT_EQ(fake_cuda::take_counters().kernels_run, 8);
  }
  expect_right(context, 0, {});
}

TEST(CpuPart, KeepsItsOwnWeightsOffTheGpu) {
  const std::vector<SharedBytes> uploaded = constants_for_gpu(across_devices());
  EXPECT_EQ(uploaded[0].size, 32);
  EXPECT_EQ(uploaded[1].size, 0);
}

TEST(CpuPart, SurvivesAFile) {
  const std::string path = testing::TempDir() + "/lissom-across-devices.lsm";
  save_programs(std::vector{across_devices()}, path);
  Context context(Model::load(path));
  std::remove(path.c_str());
  expect_right(context, 5, {4});
}

TEST(CpuPart, IsRefusedByALesserCpu) {
  Program program = across_devices();
  program.code.back().cpu_level = 99;
  EXPECT_THAT(error_of([&] { Context context((Model(program))); }), HasSubstr("x86-64-v99"));
}

TEST(CpuPart, SharesNoStretchWithTheGpu) {
  Program program = across_devices();
  program.stretches[0].end_step = program.stretches[1].end_step;
  EXPECT_THAT(error_of([&] { verify(program); }), HasSubstr("two devices"));
}

}  // namespace
}  // namespace lissom::runtime
