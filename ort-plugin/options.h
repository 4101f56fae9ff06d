// A session's provider options.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "capi/read_models.h"

namespace lissom::ort {

using capi::Entries;

// What the session says about EPContext models.
struct ContextOptions {
  bool is_written = false;
  bool is_embedded = false;
  std::string model_path;
  std::string name_prefix;
};

struct ProviderOptions {
  // All keys but the plugin's own few. They are those of `lissom compile`.
  Entries for_lissom;

  std::set<std::string> excluded_operators;
  size_t least_nodes = 1;  // Of a region.
  void* stream = nullptr;  // The user's.
  ContextOptions context;
  std::vector<std::string> without_effect;  // Keys of the TensorRT provider's.
};

// From all of a session's configuration, for the GPU of that ordinal or else the CPU. Throws an
// Error that names an unknown key or a bad value.
ProviderOptions read_options(const Entries& configuration, std::optional<int> ordinal);

// The parts that are not blank, trimmed.
std::vector<std::string> items_in(std::string_view list, std::string_view separator);

}  // namespace lissom::ort
