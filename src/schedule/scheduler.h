// Schedules one module many times: for other likely sizes, or with other candidates.
#pragma once

#include <map>
#include <memory>

#include "graph/graph.h"
#include "schedule/schedule.h"

namespace lissom::schedule {

// The candidate to build for a task, where that is not the first.
using Choices = std::map<std::string, int>;

// One call of a block, as it was scheduled.
struct Site {
  std::string task;  // Calls of equal blocks at equal sizes have the same.
  std::string kernel;
  std::string origin;
  int choices = 1;
  std::string candidate;  // As its template describes it.
};

struct Settings {
  Preference preferred;
  std::function<bool(const graph::Node& call)> allows_tf32;  // Empty for none.
  bool is_decoder = false;                                   // As a Task's.
};

// In all its results, kernels that are equal have one name, and weights that are packed alike are
// one tensor. The module must outlive it.
class Scheduler {
 public:
  struct Result {
    graph::Module module;
    std::vector<Site> sites;
  };

  Scheduler(const graph::Module& module, const kernel::Target& target, Settings settings);
  ~Scheduler();

  // Schedules each kernel that is still a block, packs its weights, and merges equal kernels. Tiles
  // are chosen for the `likely` value of each input symbol, and are right for all values.
  Result run(const Bindings& likely, const Choices& choices = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lissom::schedule
