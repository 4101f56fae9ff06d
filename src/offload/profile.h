// The shapes that a region is built for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lissom::offload {

// With min <= opt <= max in each place.
struct InputRange {
  std::string name;
  bool of_values = false;  // The numbers are the input's elements, and not its shape.
  std::vector<int64_t> min;
  std::vector<int64_t> opt;
  std::vector<int64_t> max;
};

// For each input whose shape varies, or whose values decide shapes.
using Profile = std::vector<InputRange>;

}  // namespace lissom::offload
