// Finding NVIDIA's libraries where pip puts them.
#pragma once

#include <string>
#include <vector>

namespace lissom {

// Where a file of NVIDIA's wheels, such as "cu13/lib/libnvrtc.so.13", would be if they were
// installed beside our package.
std::vector<std::string> places_in_wheels(const std::string& file);

}  // namespace lissom
