// The quantiser's options.
#pragma once

#include "driver/options.h"
#include "runtime/load_options.h"

namespace lissom::tools::quantize {

enum class Method : uint8_t { MinMax, Percentile, Entropy };

std::string_view to_string(Method method);

struct Settings {
  Method method = Method::Percentile;
  double percentile = 99.999;
  int64_t batch_size = 0;  // 0 takes the batches as they come.
  std::string read_table;
  std::string write_table;

  std::optional<double> max_error;
  int64_t keep_worst = 0;
  bool measures_sensitivity = false;  // Even if no choice depends on it.
  int64_t trial_samples = 16;

  driver::Options compiler;  // Its keep_fp32 names the layers to leave alone.
  runtime::LoadOptions load;
};

// From their spelling in the C API. Throws an Error that names a bad key, value or combination.
Settings parse_settings(const std::map<std::string, std::string>& options);

}  // namespace lissom::tools::quantize
