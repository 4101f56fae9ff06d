// What the quantiser takes and gives, as plain data for the command line and Python.
#pragma once

#include <functional>

#include "tools/reports.h"

namespace lissom::tools {

// Inputs to calibrate with. Each is read several times, so that only one need be in memory.
struct SampleSource {
  std::string name;  // Its path, if it is a file.
  std::function<NamedValues()> read;
};

// Hears of each step of each stage, once it is done. What it throws ends the work.
using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

struct QuantizeRequest {
  std::string model;
  std::string output;
  std::vector<SampleSource> samples;
  Progress progress;
};

struct QuantizeReport {
  struct Layer {
    std::string name;
    std::string op_type;
    std::string why_float;              // Empty if it is in INT8.
    std::optional<double> sensitivity;  // The model's error with this layer alone in INT8.
  };
  struct Output {
    std::string name;
    double error = 0;
    std::optional<double> agreement;  // Of a matrix: the share of rows whose peak has not moved.
  };

  std::string method;  // "table" if the scales were read from one.
  int64_t samples = 0;
  int64_t batches = 0;
  int64_t bytes = 0;  // Of the file that was written.
  std::vector<Layer> layers;
  std::vector<Output> outputs;  // None if there were no samples.
};

}  // namespace lissom::tools
