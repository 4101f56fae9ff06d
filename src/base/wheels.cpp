#include "base/wheels.h"

#include <dlfcn.h>

#include <filesystem>

namespace lissom {

std::vector<std::string> places_in_wheels(const std::string& file) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&places_in_wheels), &self) == 0) return {};
  const auto above = std::filesystem::absolute(self.dli_fname).parent_path() / "..";
  return {above / "nvidia" / file, above / ".." / "nvidia" / file};
}

}  // namespace lissom
