// Runs a block, element by element.
#pragma once

#include <span>
#include <unordered_map>

#include "dim/analysis.h"
#include "kernel/kernel.h"

namespace lissom::interpret {

// The bytes of each buffer, from its element 0. An access outside them is an internal error.
using Memory = std::unordered_map<kernel::Buffer, std::span<std::byte>>;

// `sizes` has a constant for each symbol that the block does not bind. A lookup outside its extent
// throws an Error.
void run_block(const kernel::Block& block, const Memory& memory, const Bindings& sizes);

}  // namespace lissom::interpret
