// What a tuning measured, as plain data for the command line to show. Times are in seconds.
#pragma once

#include <string>
#include <vector>

namespace lissom::tools {

// Of one plan.
struct Tuning {
  struct Row {
    std::string task;    // Calls of equal blocks at equal sizes are one task.
    std::string origin;  // Of the first of them.
    int calls = 0;
    int choice = 0;
    std::string candidate;  // As its template describes it.
    double seconds = 0;     // What one call adds to a run.
    bool is_chosen = false;
  };

  std::string shapes;
  double untuned = 0;  // A run of the model.
  double tuned = 0;
  int trials = 0;  // The variants of the model that were timed.
  std::vector<Row> rows;
  std::vector<std::string> failures;  // Of variants that did not compile, or gave other outputs.
};

}  // namespace lissom::tools
