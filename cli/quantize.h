// `lissom quantize`.
#pragma once

#include "commands.h"

namespace lissom::cli {

// The arguments' `inputs` are the samples: files, and folders of them.
void quantize(const Arguments& args);

}  // namespace lissom::cli
