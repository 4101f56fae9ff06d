// The commands. Each prints its result or throws.
#pragma once

#include <lissom/lissom.hpp>
#include <map>
#include <string>
#include <vector>

#include "capi/internal.h"
#include "capi/ir.h"

namespace lissom::cli {

struct Arguments {
  std::string model;
  std::map<std::string, std::string> options;  // As the C API spells them.
  std::vector<std::string> inputs;             // FILE or NAME=FILE.
  std::vector<std::string> saved_outputs;
  std::optional<double> tolerance;
  std::map<std::string, double> tolerances;  // Of single outputs.
  std::string shapes;
  std::vector<std::string> timed_shapes;
  std::string output;
  bool json = false;
  bool interprets = false;
  bool lists_kernels = false;
  double seconds = 1;
  int callers = 1;
  int repeats = 9;
  capi::ir::Passes passes;
  bool times_passes = false;
};

Options options_of(const Arguments& args);

void compile(const Arguments& args);
void run(const Arguments& args);
void bench(const Arguments& args);
void profile(const Arguments& args);
// Tells whether the model passed.
bool check_model(const Arguments& args);
void inspect(const Arguments& args);
void opt(const Arguments& args);
void list_devices(const Arguments& args);

}  // namespace lissom::cli
