// Options as strings, and the part of them that the runtime understands.
#pragma once

#include <lissom/lissom.h>

#include <map>
#include <optional>
#include <string>

#include "base/device_kind.h"
#include "runtime/load_options.h"

struct lissom_options {
  std::map<std::string, std::string> entries;
};

namespace lissom::capi {

struct Settings {
  std::optional<DeviceKind> device;
  std::optional<bool> cache;
  runtime::LoadOptions load;
  std::map<std::string, std::string> for_compiler;  // The other keys, not yet checked.
};

// Null gives the defaults.
Settings read_settings(const lissom_options* options);

}  // namespace lissom::capi
