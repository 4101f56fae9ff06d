#include "tools/partition.h"

#include <algorithm>
#include <set>

#include "driver/offload.h"
#include "graph/builder.h"
#include "graph/origin.h"
#include "plan/offloads.h"

namespace lissom::tools {
namespace {

std::vector<Region::Port> describe(const std::vector<runtime::Port>& ports) {
  std::vector<Region::Port> described;
  described.reserve(ports.size());
  for (const runtime::Port& port : ports) described.push_back({port.name, type_of(port)});
  return described;
}

std::vector<Region::Bounds> describe_profile(const runtime::Offload& offload, size_t profile) {
  std::vector<Region::Bounds> all;
  size_t next = profile * offload.numbers_in_a_profile();
  const auto add = [&](const std::string& name, size_t count) {
    const auto part = [&](std::span<const int64_t> numbers) {
      numbers = numbers.subspan(next, count);
      return std::vector(numbers.begin(), numbers.end());
    };
    all.push_back({name, part(offload.min), part(offload.opt), part(offload.max)});
    next += count;
  };
  for (const runtime::Port& input : offload.inputs) {
    add(input.name, input.shape.size());
    if (std::ranges::all_of(input.shape, &Dim::is_constant)) all.pop_back();
  }
  for (const std::string& name : offload.size_names) add(name, 1);
  return all;
}

Region describe(const runtime::Offload& offload, std::string_view origin) {
  Region region{.library = offload.library,
                .inputs = describe(offload.inputs),
                .outputs = describe(offload.outputs),
                .sizes = offload.size_names,
                .bytes = std::ssize(offload.bytes.text())};
  std::set<std::string_view> seen;
  for (const std::string_view name : graph::node_names(origin)) {
    if (seen.insert(name).second) region.nodes.emplace_back(name);
  }
  for (size_t i = 0; i < offload.profiles(); ++i) {
    std::vector<Region::Bounds> profile = describe_profile(offload, i);
    if (!profile.empty()) region.profiles.push_back(std::move(profile));
  }
  return region;
}

}  // namespace

Partition partition(graph::Module module, const driver::Options& options) {
  Partition result;
  for (const auto& [origin, operation, reason] : driver::find_regions(module, options)) {
    const std::vector<std::string_view> names = graph::node_names(origin);
    result.left_out.push_back(
        {std::string(names.empty() ? "" : names[0]), origin, operation, reason});
  }
  graph::for_each_node(module.main, [&](const graph::Node& node) {
    const auto* offload = node.op.as<graph::Offload>();
    if (offload != nullptr)
      result.regions.push_back(describe(plan::describe(*offload), node.origin));
  });
  return result;
}

std::vector<Region> regions_of(const runtime::Program& program) {
  std::vector<Region> regions(program.offloads.size());
  for (const runtime::Step& step : program.steps) {
    const auto* launch = std::get_if<runtime::Launch>(&step);
    if (launch == nullptr || launch->has_kernel()) continue;
    regions[launch->offload] = describe(program.offloads[launch->offload], launch->origin);
  }
  return regions;
}

}  // namespace lissom::tools
