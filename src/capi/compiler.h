// What the files that need the compiler share.
#pragma once

#include "capi/options.h"
#include "driver/compile.h"

namespace lissom::capi {

// Throws an Error for an .lsm file.
void require_ir(const std::string& path);
driver::Options compiler_options(const Settings& settings);
std::vector<runtime::Program> compile(const driver::Source& source, const Settings& settings);

}  // namespace lissom::capi
