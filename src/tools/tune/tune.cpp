#include "tools/tune/tune.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/progress.h"
#include "base/stopwatch.h"
#include "driver/cache.h"
#include "tools/check/numbers.h"
#include "tools/tools.h"
#include "tools/tune/search.h"
#include "tools/workload.h"

namespace lissom::tools {
namespace {

using schedule::Choices;
using schedule::Site;

// Another tile adds its terms in another order, which a deep model in bf16 magnifies to a few
// percent. A wrong kernel is off by far more.
double tolerance_for(const runtime::Program& program) {
  const auto has_short_factors = [](const runtime::Step& step) {
    const auto* launch = std::get_if<runtime::Launch>(&step);
    return launch != nullptr && launch->work.factor_bits > 0 && launch->work.factor_bits < 32;
  };
  return std::ranges::any_of(program.steps, has_short_factors) ? 0.1 : 1e-3;
}

class DeviceTrial final : public Trial {
 public:
  // A sample is the mean of that many runs; with 0, of as many as fill a few milliseconds.
  DeviceTrial(const runtime::Model& model, const NamedValues& inputs, std::vector<Site> sites,
              int64_t runs)
      : workload_(model, inputs), sites_(std::move(sites)), runs_(runs) {
    constexpr double kSecondsOfASample = 3e-3;
    workload_.time(2);  // A GPU builds its graph in the second run.
    if (runs == 0)
      runs_ = static_cast<int64_t>(kSecondsOfASample / std::max(workload_.time(1), 1e-6)) + 1;
  }

  const std::vector<Site>& sites() const override { return sites_; }

  int64_t runs() const { return runs_; }
  double time() override {
    const ProgressStage stage("tuning");
    return workload_.time(runs_);
  }

  std::map<std::string, double> profile() override {
    constexpr int kRepeats = 7;
    const int repeats = runs_ > 1 ? kRepeats : 3;
    std::map<std::pair<std::string, std::string>, std::pair<double, int>> launches;
    for (const auto& launch : workload_.context.profile([&] { workload_.run(); }, repeats)) {
      auto& [seconds, count] = launches[{launch.kernel, launch.origin}];
      seconds += launch.seconds;
      ++count;
    }
    std::map<std::string, std::pair<double, int>> tasks;
    for (const Site& site : sites_) {
      const auto [seconds, count] = launches[{site.kernel, site.origin}];
      tasks[site.task].first += seconds;
      tasks[site.task].second += count;
    }
    std::map<std::string, double> means;
    for (const auto& [task, total] : tasks) {
      if (total.second > 0) means[task] = total.first / total.second;
    }
    return means;
  }

 private:
  Workload workload_;
  std::vector<Site> sites_;
  int64_t runs_;
};

class DeviceTestbed final : public Testbed {
 public:
  DeviceTestbed(driver::Backend& backend, driver::Plan plan, const runtime::LoadOptions& options)
      : backend_(backend), plan_(std::move(plan)), options_(options) {
    plan_.guard = 1;
  }

  std::unique_ptr<Trial> build(const Choices& choices) override {
    const std::string name = str("tuning for {:.0f} s so far", now());
    const ProgressStage stage(name);
    auto [program, sites] = backend_.build({&plan_, 1}, choices);
    if (!inputs_) inputs_ = complete_inputs(program, {}, {}, plan_.likely);
    lock_name_ = str("{}-{}", program.device, options_.device_index);
    const auto device = take_device();
    const runtime::Model model(std::move(program), options_);
    const auto is_checked = [&](const Site& site) { return checked_.contains(site.kernel); };
    if (!std::ranges::all_of(sites, is_checked)) check_outputs(model);
    for (const Site& site : sites) checked_.insert(site.kernel);

    auto trial = std::make_unique<DeviceTrial>(model, *inputs_, std::move(sites), runs_);
    runs_ = trial->runs();  // The wait at the end of a sample then weighs the same in all trials.
    return trial;
  }

  std::shared_ptr<void> take_device() override { return cache_.lock(lock_name_); }
  double now() override { return watch_.seconds(); }

  // The next trial's outputs are checked even if each of its kernels has been right before.
  void forget_checks() { checked_.clear(); }

 private:
  void check_outputs(const runtime::Model& model) {
    if (expected_.empty()) expected_ = run(model, *inputs_);
    const std::vector<runtime::Object> outputs = run(model, *inputs_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const double error = distance(outputs[i], expected_[i]);
      if (error <= tolerance_for(model.program())) continue;
      fail("output \"{}\" differs from that of the first untuned run by {:.2g}{}",
           model.program().outputs[i].name, error,
           checked_.empty() ? "; a model that draws random numbers needs a seed" : "");
    }
  }

  driver::Backend& backend_;
  driver::Plan plan_;
  runtime::LoadOptions options_;
  driver::Cache cache_ = driver::Cache::of_user();
  std::string lock_name_;
  Stopwatch watch_;
  std::optional<NamedValues> inputs_;
  std::vector<runtime::Object> expected_;
  std::set<std::string> checked_;
  int64_t runs_ = 0;
};

Tuning tune(DeviceTestbed& testbed, Choices& choices, double seconds) {
  Choices found = choices;
  Tuning tuning = search(testbed, found, seconds);
  testbed.forget_checks();
  if (found != choices) testbed.build(found);
  choices = std::move(found);
  return tuning;
}

}  // namespace

driver::Tuner make_tuner(const driver::Options& options, const runtime::LoadOptions& load_options,
                         std::vector<Tuning>& tunings) {
  return [seconds = options.tune_seconds, load_options, &tunings](
             driver::Backend& backend, std::span<const driver::Plan> plans, Choices choices) {
    const auto shares = std::ranges::count_if(plans, &driver::Plan::is_primary);
    for (const driver::Plan& plan : plans) {
      if (!plan.is_primary) continue;
      DeviceTestbed testbed(backend, plan, load_options);
      tunings.push_back(with_context("tuning on made-up inputs", [&] {
        return tune(testbed, choices, seconds / static_cast<double>(shares));
      }));
      tunings.back().shapes = plan.shapes;
    }
    return choices;
  };
}

}  // namespace lissom::tools
