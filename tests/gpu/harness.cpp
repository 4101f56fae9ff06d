#include "gpu/harness.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "driver/compile.h"
#include "driver/likely_sizes.h"
#include "graph/copy.h"
#include "graph/ops/storage.h"
#include "interpret/interpret.h"
#include "interpret/simulate.h"
#include "schedule/scheduler.h"
#include "text/text.h"

namespace lissom::gpu_test {
namespace {

void expect_close(const std::vector<Tensor>& got, const std::vector<Tensor>& expected,
                  double tolerance, std::string_view where) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(got[i].shape(), expected[i].shape()) << "output " << i << ' ' << where;
    if (is_float(expected[i].dtype())) {
      EXPECT_LE(relative_error(got[i], expected[i]), tolerance) << "output " << i << ' ' << where;
    } else {
      EXPECT_TRUE(got[i] == expected[i]) << "output " << i << ' ' << where;
    }
  }
}

}  // namespace

double relative_error(const Tensor& got, const Tensor& expected) {
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double a = got.get_float(i);
    const double b = expected.get_float(i);
    if (std::isfinite(b)) norm += b * b;
    if (a != b && !(std::isnan(a) && std::isnan(b))) error += (a - b) * (a - b);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

const std::optional<runtime::DeviceInfo>& gpu() {
  static const auto found = []() -> std::optional<runtime::DeviceInfo> {
    for (const runtime::DeviceInfo& device : runtime::list_devices()) {
      if (device.kind == DeviceKind::Cuda) return device;
    }
    return std::nullopt;
  }();
  return found;
}

graph::Module schedule_with(const schedule::Preference& preferred, const graph::Module& module,
                            const Settings& settings) {
  const driver::Options options = {
      .device = DeviceKind::Cuda, .target = settings.target, .precision = settings.precision};
  const graph::Module fused = driver::lower(copy_of(module), options, "fuse");
  schedule::Scheduler scheduler(fused, kernel::find_target(settings.target),
                                {.preferred = preferred});
  return scheduler.run(driver::likely_sizes(fused.main, {})).module;
}

Subject::Subject(graph::Module module, const Settings& settings)
    : original_(std::move(module)), target_(settings.target) {
  driver::Options options = {.device = DeviceKind::Cuda,
                             .target = target_,
                             .precision = settings.precision,
                             .opt_shapes = {settings.likely}};
  options.allows_tf32 = settings.allows_tf32;
  scheduled_ = driver::lower(copy_of(original_), options);
  // A schedule for an older GPU is right on a newer one too.
  const bool runs = gpu() && gpu()->architecture >= kernel::find_target(target_).architecture;
  if (runs) options.target = gpu()->target;
  const runtime::Program program = driver::compile(copy_of(scheduled_), options);
  if (!runs) return;
  overlapping_.emplace(program, runtime::LoadOptions{.poison = true});
  serial_.emplace(program, runtime::LoadOptions{.poison = true, .serial_launch = true});
}

Subject::Subject(graph::Function function, const Settings& settings)
    : Subject(graph::Module{std::move(function)}, settings) {}

Subject::Subject(std::string_view text, const Settings& settings)
    : Subject(text::parse(text), settings) {}

std::vector<std::string> Subject::launches() const {
  std::vector<std::string> names;
  for (const auto& node : scheduled_.main.nodes) {
    if (const auto* call = node->op.as<graph::Call>()) names.push_back(call->kernel);
  }
  return names;
}

bool Subject::uses(std::string_view template_name) const {
  return std::ranges::any_of(
      launches(), [&](const std::string& name) { return name.starts_with(template_name); });
}

void Subject::check(const std::vector<Tensor>& inputs, double tolerance) const {
  expect(inputs, interpret::run(original_, inputs), tolerance);
}

void Subject::check_random(const std::vector<Tensor::Sizes>& shapes, double tolerance) const {
  std::vector<Tensor> inputs;
  inputs.reserve(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    inputs.push_back(random_tensor(original_.main.inputs.at(i).dtype(), shapes[i]));
  }
  check(inputs, tolerance);
}

void Subject::expect(const std::vector<Tensor>& inputs, const std::vector<Tensor>& expected,
                     double tolerance) const {
  std::string description = str("{} with", launches());
  for (const Tensor& input : inputs) description += str(" {}", input.shape());
  SCOPED_TRACE(description);
  expect_close(interpret::simulate(scheduled_, kernel::find_target(target_), inputs), expected,
               tolerance, "in the simulator");
  if (!serial_ || !overlapping_) return;

  const std::vector<Tensor> serial = runtime::Context(*serial_).run(inputs);
  expect_close(serial, expected, tolerance, "on the GPU");
  runtime::Context context(*overlapping_);
  for (const char* how : {"launched directly", "captured", "replayed"}) {
    EXPECT_TRUE(context.run(inputs) == serial) << "overlap changes the result when " << how;
  }
}

void Subject::expect_error(const std::vector<Tensor>& inputs, const std::string& message) const {
  const auto fails = testing::ThrowsMessage<Error>(testing::HasSubstr(message));
  EXPECT_THAT([&] { interpret::simulate(scheduled_, kernel::find_target(target_), inputs); },
              fails);
  if (overlapping_) {
    EXPECT_THAT([&] { runtime::Context(*overlapping_).run(inputs); }, fails);
  }
}

TEST(Harness, AlsoRunsOnTheGpu) {
  if (!gpu()) GTEST_SKIP() << "no CUDA GPU: kernels were compiled and simulated, but not run";
  const Subject subject(R"(graph main(%x: f32[n]) { %y = neg(%x)
                           return y = %y })");
  driver::Options options = {.device = DeviceKind::Cuda};
  runtime::Context context(runtime::Model(driver::compile(copy_of(subject.scheduled()), options)));
  const Tensor x = random_tensor(DType::F32, {5});
  for (int run = 0; run < 3; ++run) EXPECT_EQ(context.run({x})[0].get_float(4), -x.get_float(4));
  EXPECT_GE(context.statistics().graph_replays, 1);
}

}  // namespace lissom::gpu_test
