#include "tools/tune/tune.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/error.h"
#include "schedule/cpu/templates.h"
#include "schedule/generic.h"
#include "text/text.h"
#include "tools/tune/search.h"

namespace lissom::tools {
namespace {

using schedule::Choices;
using testing::HasSubstr;

// A chain of tasks whose times are made up, as is the clock.
class Chain final : public Testbed {
 public:
  struct Candidate {
    double own;         // What a profile shows.
    double hidden = 0;  // What it adds to its neighbours.
    bool fails = false;
  };
  using Tasks = std::map<std::string, std::vector<Candidate>>;

  explicit Chain(Tasks tasks) : tasks_(std::move(tasks)) {}

  std::unique_ptr<Trial> build(const Choices& choices) override {
    EXPECT_FALSE(device_.use_count() > 1) << "others wait for the device during a compile";
    clock += 1;
    auto trial = std::make_unique<MadeUp>(*this);
    for (const auto& [task, candidates] : tasks_) {
      const Candidate& candidate = candidates.at(choices.contains(task) ? choices.at(task) : 0);
      if (candidate.fails) fail("{} is wrong", task);
      trial->calls.push_back({.task = task, .choices = static_cast<int>(candidates.size())});
      trial->own[task] = candidate.own / 1000;
      trial->total += (candidate.own + candidate.hidden) / 1000;
    }
    return trial;
  }

  std::shared_ptr<void> take_device() override { return device_; }
  double now() override { return clock; }

  double clock = 0;

 private:
  struct MadeUp final : Trial {
    explicit MadeUp(Chain& chain) : chain(chain) {}
    const std::vector<schedule::Site>& sites() const override { return calls; }
    double time() override {
      EXPECT_GT(chain.device_.use_count(), 1) << "a time is taken while others may use the device";
      chain.clock += total;
      return total;
    }
    std::map<std::string, double> profile() override {
      time();
      return own;
    }

    Chain& chain;
    std::vector<schedule::Site> calls;
    std::map<std::string, double> own;
    double total = 0;
  };

  Tasks tasks_;
  std::shared_ptr<void> device_ = std::make_shared<int>();
};

TEST(Search, FindsWhatIsFastestInTheWholeModel) {
  Chain chain({{"plain", {{5}, {7}, {3}}},
               {"only", {{4}}},
               {"selfish", {{5}, {1, 9}}},
               {"generous", {{5}, {6, -3}}}});
  Choices choices = {{"of another plan", 4}};
  const Tuning tuning = search(chain, choices, 100);
  EXPECT_EQ(choices, (Choices{{"plain", 2}, {"generous", 1}, {"of another plan", 4}}));
  EXPECT_NEAR(tuning.untuned, 19e-3, 1e-9);
  EXPECT_NEAR(tuning.tuned, 15e-3, 1e-9);
  EXPECT_EQ(tuning.rows.size(), 7);
  EXPECT_EQ(std::ranges::count_if(tuning.rows, &Tuning::Row::is_chosen), 3);
}

TEST(Search, KeepsToItsTime) {
  const std::vector<Chain::Candidate> falling = {{9}, {8}, {7}, {6}, {5}, {4}, {3}, {2}, {1}};
  double last = 1;
  for (const double seconds : {0.5, 5.0, 9.0, 30.0}) {
    Chain chain({{"a", falling}, {"b", falling}});
    Choices choices;
    const Tuning tuning = search(chain, choices, seconds);
    EXPECT_LE(chain.clock, 1 + seconds);
    EXPECT_LT(tuning.tuned, last);
    last = tuning.tuned;
  }
  EXPECT_NEAR(last, 2e-3, 1e-9);
}

TEST(Search, KeepsEarlierWinnersOnlyWhileTheyWin) {
  Chain chain({{"a", {{5}, {3}, {8}}}});
  Choices good = {{"a", 1}};
  search(chain, good, 0.5);
  EXPECT_EQ(good, (Choices{{"a", 1}}));
  Choices bad = {{"a", 2}};
  search(chain, bad, 0.5);
  EXPECT_EQ(bad, Choices());
}

TEST(Search, ReportsCandidatesThatFailAndGoesOn) {
  Chain chain({{"a", {{5}, {1, 0, true}, {3}}}});
  Choices choices;
  EXPECT_THAT(search(chain, choices, 100).failures, testing::ElementsAre("a is wrong"));
  EXPECT_EQ(choices, (Choices{{"a", 2}}));
}

// Candidate 0 is plain loops, 1 has register tiles, and 2 has them with other weights.
std::optional<schedule::Scheduled> three_candidates(const schedule::Task& task) {
  auto scheduled = task.choice == 0 ? schedule::cpu::map(task) : schedule::cpu::contraction(task);
  if (!scheduled) return std::nullopt;
  for (auto& argument : scheduled->arguments) {
    auto* weights = std::get_if<Tensor>(&argument);
    if (weights == nullptr || task.choice != 2) continue;
    *weights = Tensor(weights->dtype(), weights->shape());
    scheduled->kernel.name = "wrong";
  }
  scheduled->choices = 3;
  scheduled->description = str("number {}", task.choice);
  return scheduled;
}

TEST(Tuner, TimesEachCandidateOfEqualLayersTogetherAndRefusesWrongOnes) {
  setenv("LISSOM_CACHE_MB", "0", 1);
  const driver::Options options = {.tune_seconds = 1000};
  const graph::Module module = driver::lower(text::parse(R"(graph(%x: f32[n, 2]) {
    %u = f32[2, 2] {1, 2, 3, 4}
    %a = matmul(%x, %u)
    %w = f32[2, 2] {5, 6, 7, 8}
    %y = matmul(%a, %w)
    return %y
  })"),
                                             options, "fuse");
  driver::Backend backend(module, driver::target_of(options), {.preferred = three_candidates});
  std::vector<Tuning> tunings;
  const Choices choices = make_tuner(options, {.threads = 1}, tunings)(
      backend, choose_plans(module, driver::target_of(options), options), {});

  ASSERT_EQ(tunings.size(), 1);
  const Tuning& tuning = tunings[0];
  EXPECT_EQ(tuning.shapes, "x:1x2");
  EXPECT_LE(tuning.tuned, tuning.untuned);
  EXPECT_THAT(tuning.failures, testing::ElementsAre(HasSubstr("output \"y\" differs")));
  ASSERT_EQ(tuning.rows.size(), 2);
  for (const Tuning::Row& row : tuning.rows) {
    EXPECT_EQ(row.calls, 2);
    EXPECT_EQ(row.candidate, str("number {}", row.choice));
    EXPECT_EQ(row.is_chosen, (row.choice == 1) == choices.contains(row.task));
  }
}

}  // namespace
}  // namespace lissom::tools
