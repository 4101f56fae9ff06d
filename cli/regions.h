// Offloaded regions, as text or as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tools/regions.h"

namespace lissom::cli {

nlohmann::ordered_json list_regions(const std::vector<tools::Region>& regions);
// Whole lines.
std::string spell_regions(const std::vector<tools::Region>& regions);

void show(const tools::Partition& partition, bool json);

}  // namespace lissom::cli
