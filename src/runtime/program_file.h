// The .lsm file, which docs/file-format.md describes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/program.h"

namespace lissom::runtime {

// Writes one program for each target. The file appears whole or not at all.
void save_programs(std::span<const Program> programs, const std::string& path);

// Needs no device. Constants and code stay in the mapped file.
std::vector<Program> load_programs(const std::string& path, bool check_weights = true);

// The same for a file in memory, whose bytes are aligned as an array's must be.
std::string bytes_of_programs(std::span<const Program> programs);
std::vector<Program> programs_in(const SharedBytes& file, bool check_weights = true);

}  // namespace lissom::runtime
