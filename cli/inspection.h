// What `lissom inspect` prints, as text or as JSON.
#pragma once

#include "tools/reports.h"

namespace lissom::cli {

// With no programs, the text has the inputs and outputs that the outline declares.
void show(const std::optional<tools::Outline>& outline,
          const std::vector<tools::Inspection>& programs, bool lists_kernels, bool json);
void show(const tools::Partition& partition, bool json);

}  // namespace lissom::cli
