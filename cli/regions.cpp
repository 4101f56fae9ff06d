#include "regions.h"

#include <nlohmann/json.hpp>

#include "base/str.h"
#include "output.h"

namespace lissom::cli {
namespace {

using Json = nlohmann::ordered_json;
using tools::Region;

Json to_json(const std::vector<Region::Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) list.push_back({{"name", name}, {"type", type}});
  return list;
}

Json to_json(const Region& region) {
  Json profiles = Json::array();
  for (const auto& profile : region.profiles) {
    Json& inputs = profiles.emplace_back();
    for (const auto& [name, min, opt, max] : profile) {
      inputs[name] = {{"min", min}, {"opt", opt}, {"max", max}};
    }
  }
  return {{"library", region.library},
          {"nodes", region.nodes},
          {"inputs", to_json(region.inputs)},
          {"outputs", to_json(region.outputs)},
          {"sizes", region.sizes},
          {"profiles", profiles},
          {"bytes", region.bytes}};
}

std::string spell_nodes(const std::vector<std::string>& nodes) {
  constexpr size_t kMostNamed = 6;
  if (nodes.size() <= kMostNamed) return join(nodes);
  return str("{} nodes, from {} to {}", nodes.size(), nodes.front(), nodes.back());
}

}  // namespace

Json list_regions(const std::vector<Region>& regions) {
  Json list = Json::array();
  for (const Region& region : regions) list.push_back(to_json(region));
  return list;
}

std::string spell_regions(const std::vector<Region>& regions) {
  std::string text;
  for (const Region& region : regions) {
    text += str("region {:<2} {}: {}\n", &region - regions.data(), region.library,
                spell_nodes(region.nodes));
    for (const auto& [name, type] : region.inputs) text += str("  input   {}: {}\n", name, type);
    for (const std::string& name : region.sizes) text += str("  size    {}\n", name);
    for (const auto& [name, type] : region.outputs) text += str("  output  {}: {}\n", name, type);
    for (const auto& profile : region.profiles) {
      const char* label = "profile";
      for (const auto& [name, min, opt, max] : profile) {
        text += str("  {:<7} {}: min {}, opt {}, max {}\n", std::exchange(label, ""), name,
                    join(min, "x"), join(opt, "x"), join(max, "x"));
      }
    }
  }
  return text;
}

void show(const tools::Partition& partition, bool json) {
  Json left_out = Json::array();
  std::string text = spell_regions(partition.regions);
  for (const auto& [node, origin, operation, reason] : partition.left_out) {
    left_out.push_back(
        {{"node", node}, {"origin", origin}, {"operation", operation}, {"reason", reason}});
    text += str("left out  {}{}{}: {}\n", operation, origin.empty() ? "" : " of ", origin, reason);
  }
  if (!json) {
    return print(text + str("regions: {}, operations left out: {}\n", partition.regions.size(),
                            left_out.size()));
  }
  const Json report = {{"regions", list_regions(partition.regions)}, {"left_out", left_out}};
  print(report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace lissom::cli
