#include "graph/origin.h"

namespace lissom::graph {

std::vector<std::string_view> node_names(std::string_view origin) {
  constexpr std::string_view kBefore = "node \"";
  std::vector<std::string_view> names;
  for (size_t start = origin.find(kBefore); start != std::string_view::npos;) {
    start += kBefore.size();
    const size_t end = origin.find("\" (", start);
    names.push_back(origin.substr(start, end - start));
    start = origin.find(kBefore, end);
  }
  return names;
}

}  // namespace lissom::graph
