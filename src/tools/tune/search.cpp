// A kernel's time depends on its neighbours, with which it shares caches and may overlap. So the
// times of single launches only decide what to try first, and a change is kept only if the whole
// model gets faster.
#include "tools/tune/search.h"

#include <algorithm>
#include <set>

#include <limits>
#include "base/error.h"

namespace lissom::tools {
namespace {

using schedule::Choices;

struct Variant {
  Choices choices;
  std::shared_ptr<Trial> trial;
};

int choice_in(const Choices& choices, const std::string& task) {
  return choices.contains(task) ? choices.at(task) : 0;
}

Choices with_choice(Choices choices, const std::string& task, int choice) {
  choices[task] = choice;
  if (choice == 0) choices.erase(task);
  return choices;
}

class Search {
 public:
  Search(Testbed& testbed, double seconds) : testbed_(testbed), seconds_(seconds) {
    const double before = testbed.now();
    best_ = untuned_ = {{}, testbed.build({})};
    start_ = testbed.now();
    longest_round_ = start_ - before;
    for (const schedule::Site& site : untuned_.trial->sites()) {
      if (site.choices > 1) choices_of_[site.task] = site.choices;
    }
    const auto device = testbed.take_device();
    report_.tuned = report_.untuned = untuned_.trial->time();
    verdict_seconds_ = 2 * kPairs * time_of([&] { untuned_.trial->time(); });
  }

  Tuning run(Choices& choices) && {
    Choices earlier;
    for (const auto& [task, count] : choices_of_) {
      earlier = with_choice(std::move(earlier), task, choice_in(choices, task));
      choices.erase(task);
    }
    // They are as good as they were, whether or not there is time to look for better ones.
    if (auto trial = earlier.empty() ? nullptr : build(earlier))
      best_ = {earlier, std::move(trial)};
    // Where compiling is slow, candidates that have not been seen are a better use of the time than
    // those that looked slower.
    for (const double share : {0.6, 0.85}) {
      survey(share * seconds_);
      try_choices(fastest_launches());
      try_single_changes(0);
    }
    while (try_single_changes(-std::numeric_limits<double>::infinity())) continue;
    confirm();

    choices.insert(best_.choices.begin(), best_.choices.end());
    for (auto& [key, row] : rows_) {
      row.is_chosen = row.choice == choice_in(best_.choices, row.task);
      report_.rows.push_back(std::move(row));
    }
    return std::move(report_);
  }

 private:
  static constexpr int kPairs = 7;

  // In round k, every task takes its k-th candidate, so that they all compile in parallel. It goes
  // on from the last round, until that many seconds of the search have passed.
  void survey(double until) {
    int rounds = 0;
    for (const auto& [task, count] : choices_of_) rounds = std::max(rounds, count);
    for (; next_round_ < rounds; ++next_round_) {
      const int round = next_round_;
      const bool has_share = round < 2 || testbed_.now() - start_ < until;
      if (!has_share || !has_time_for(longest_round_ + longest_try_ + verdict_seconds_)) return;
      Choices choices;
      for (const auto& [task, count] : choices_of_) {
        if (round > 0 && round < count) choices[task] = round;
      }
      const double seconds = time_of([&] {
        if (const auto trial = build(choices)) add_rows(*trial, choices);
      });
      longest_round_ = std::max(longest_round_, seconds);
      if (round == 0) longest_try_ = seconds;  // Like a try, it had nothing to compile.
    }
  }

  void add_rows(Trial& trial, const Choices& choices) {
    const auto device = testbed_.take_device();
    const std::map<std::string, double> seconds = trial.profile();
    std::map<std::pair<std::string, int>, Tuning::Row> rows;
    for (const schedule::Site& site : trial.sites()) {
      if (!choices_of_.contains(site.task) || !seconds.contains(site.task)) continue;
      const int choice = choice_in(choices, site.task);
      const Tuning::Row row = {site.task, site.origin,    0,
                               choice,    site.candidate, seconds.at(site.task)};
      ++rows.try_emplace({site.task, choice}, row).first->second.calls;
    }
    rows_.merge(rows);
  }

  // What a row promises over the best model so far.
  double gain_of(const Tuning::Row& row) const {
    const auto present = rows_.find({row.task, choice_in(best_.choices, row.task)});
    return present == rows_.end() ? 0 : (present->second.seconds - row.seconds) * row.calls;
  }

  Choices fastest_launches() const {
    Choices choices = best_.choices;
    std::map<std::string, double> gains;
    for (const auto& [key, row] : rows_) {
      if (gain_of(row) <= gains[row.task]) continue;
      gains[row.task] = gain_of(row);
      choices = with_choice(std::move(choices), row.task, row.choice);
    }
    return choices;
  }

  // Tries each candidate that promises more than `least_gain`, the best first, and tells whether
  // any was kept. Even one that looks slower may let its neighbours start earlier.
  bool try_single_changes(double least_gain) {
    std::vector<const Tuning::Row*> untried;
    untried.reserve(rows_.size());
    for (const auto& [key, row] : rows_) untried.push_back(&row);
    bool has_changed = false;
    while (!untried.empty()) {
      const auto next =
          std::ranges::max_element(untried, {}, [&](auto* row) { return gain_of(*row); });
      if (gain_of(**next) <= least_gain) break;
      has_changed |= try_choices(with_choice(best_.choices, (*next)->task, (*next)->choice));
      untried.erase(next);
    }
    return has_changed;
  }

  bool try_choices(const Choices& choices) {
    if (choices == best_.choices || !has_time_for(longest_try_ + verdict_seconds_) ||
        !tried_.insert(choices).second) {
      return false;
    }
    std::shared_ptr<Trial> trial;
    bool wins = false;
    const double seconds = time_of([&] {
      trial = build(choices);
      wins = trial && beats(*trial, *best_.trial);
    });
    longest_try_ = std::max(longest_try_, seconds);
    if (wins) best_ = {choices, std::move(trial)};
    return wins;
  }

  // They take turns, so that a drifting clock rate or a busy machine costs both alike.
  bool beats(Trial& challenger, Trial& holder) {
    constexpr double kLeastGain = 0.0005;
    const auto device = testbed_.take_device();
    int losses = 0;
    for (int pair = 0; pair < kPairs && losses < 2; ++pair) {
      const double held = holder.time();
      losses += challenger.time() < held * (1 - kLeastGain) ? 0 : 1;
    }
    return losses < 2;
  }

  // Many small wins by luck could add up to a loss.
  void confirm() {
    if (best_.choices.empty()) return;
    const auto device = testbed_.take_device();
    std::vector<std::pair<double, double>> pairs(kPairs);
    for (auto& [untuned, tuned] : pairs) {
      untuned = untuned_.trial->time();
      tuned = best_.trial->time();
    }
    std::ranges::sort(pairs, {}, [](const auto& pair) { return pair.second - pair.first; });
    const auto [untuned, tuned] = pairs[kPairs / 2];
    report_.untuned = untuned;
    report_.tuned = std::min(tuned, untuned);
    if (tuned >= untuned) best_ = untuned_;
  }

  std::shared_ptr<Trial> build(const Choices& choices) {
    try {
      std::shared_ptr<Trial> trial = testbed_.build(choices);
      ++report_.trials;
      return trial;
    } catch (const Error& error) {
      report_.failures.emplace_back(error.what());
      return nullptr;
    }
  }

  // With time left to confirm the result.
  bool has_time_for(double seconds) {
    return testbed_.now() + seconds + verdict_seconds_ < start_ + seconds_;
  }

  template <class Work>
  double time_of(const Work& work) {
    const double before = testbed_.now();
    work();
    return testbed_.now() - before;
  }

  Testbed& testbed_;
  double seconds_;
  double start_ = 0;
  int next_round_ = 0;
  double longest_round_ = 0;
  double longest_try_ = 0;
  double verdict_seconds_ = 0;  // What a whole comparison of two trials takes.

  std::map<std::string, int> choices_of_;  // For the tasks that have several.
  std::map<std::pair<std::string, int>, Tuning::Row> rows_;
  std::set<Choices> tried_;
  Variant untuned_;
  Variant best_;
  Tuning report_;
};

}  // namespace

Tuning search(Testbed& testbed, Choices& choices, double seconds) {
  return Search(testbed, seconds).run(choices);
}

}  // namespace lissom::tools
