// Checks GPU schedules against the interpreter: in the simulator, and on the GPU if there is one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "driver/options.h"
#include "graph/graph.h"
#include "random_tensor.h"
#include "runtime/model.h"
#include "schedule/schedule.h"

namespace lissom::gpu_test {

struct Settings {
  std::string target = "sm_90";
  DType precision = DType::F32;
  driver::Shapes likely;  // The input sizes to choose tiles for.
  bool allows_tf32 = false;
};

// |got - expected| / |expected|, where equal elements, infinite or NaN ones too, add no error.
double relative_error(const Tensor& got, const Tensor& expected);

// The GPU that tests run on, if this machine has one.
const std::optional<runtime::DeviceInfo>& gpu();

// With a template or a tile of the test's choice.
graph::Module schedule_with(const schedule::Preference& preferred, const graph::Module& module,
                            const Settings& settings);

// A module, compiled once. Making one compiles each of its kernels with NVRTC.
class Subject {
 public:
  explicit Subject(graph::Module module, const Settings& settings = {});
  explicit Subject(graph::Function function, const Settings& settings = {});
  explicit Subject(std::string_view text, const Settings& settings = {});

  // The name of each launch's kernel, which starts with that of its template.
  std::vector<std::string> launches() const;
  bool uses(std::string_view template_name) const;
  const graph::Module& scheduled() const { return scheduled_; }

  // Expects each output within a relative error of the interpreter's, which sums in float64.
  void check(const std::vector<Tensor>& inputs, double tolerance) const;
  // The same, on random inputs of these shapes.
  void check_random(const std::vector<Tensor::Sizes>& shapes, double tolerance) const;
  // The same, for a module that the interpreter cannot run.
  void expect(const std::vector<Tensor>& inputs, const std::vector<Tensor>& expected,
              double tolerance) const;
  void expect_error(const std::vector<Tensor>& inputs, const std::string& message) const;

 private:
  graph::Module original_;
  graph::Module scheduled_;
  std::string target_;
  std::optional<runtime::Model> overlapping_;  // With dependent launch, and without.
  std::optional<runtime::Model> serial_;
};

}  // namespace lissom::gpu_test
