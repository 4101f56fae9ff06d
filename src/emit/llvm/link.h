// From an object file to an image that the runtime can map.
#pragma once

#include <string>
#include <string_view>

namespace lissom::emit::llvm {

// Takes position-independent x86-64 ELF that has no writable data. Its undefined symbols must be
// in the runtime's import table.
std::string link_image(std::string_view object, std::string_view entry);

}  // namespace lissom::emit::llvm
