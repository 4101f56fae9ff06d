#include "inspection.h"

#include <utility>

#include "base/words.h"
#include "json.h"

namespace lissom::cli {
namespace {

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

std::string spell(const tools::Inspection::Port& port) {
  return str("{}: {}{}{}", port.name, spell_type(port.form, port.dtype, join(port.shape)),
             port.has_default ? ", with a default" : "", port.is_cache ? ", a cache" : "");
}

Json number_or_formula(const std::string& size) {
  const Json number = Json::parse(size, nullptr, /*allow_exceptions=*/false);
  return number.is_number_unsigned() ? number : Json(size);
}

std::string spell(const tools::Inspection::Allocation& allocation) {
  const std::vector<std::string>& image = allocation.image;
  const char* role = allocation.is_constant ? "constant " : "value    ";
  if (image.empty()) return str("{} buffer   {} bytes", role, allocation.bytes);
  return str("{} texture  width {}, height {}, layers {}, of {}-byte texels", role, image[0],
             image[1], image[2], allocation.texel_bytes);
}

Json to_json(const std::vector<tools::Inspection::Allocation>& allocations) {
  Json list = Json::array();
  for (const auto& [is_constant, bytes, texel_bytes, image] : allocations) {
    list.push_back({{"is_constant", is_constant},
                    {"scope", image.empty() ? "buffer" : "texture"},
                    {"bytes", number_or_formula(bytes)}});
    if (image.empty()) continue;
    list.back()["image"] = {{"width", number_or_formula(image[0])},
                            {"height", number_or_formula(image[1])},
                            {"layers", number_or_formula(image[2])},
                            {"texel_bytes", texel_bytes}};
  }
  return list;
}

std::string spell(const tools::Inspection::Step& step) {
  return str("{:<9} {:<24} {}", step.is_fallback ? " or else" : "launch", step.kernel,
             join(step.nodes));
}

Json to_json(const std::vector<tools::Inspection::Step>& steps) {
  Json list = Json::array();
  for (const auto& [kernel, nodes, grid, threads, is_fallback] : steps) {
    Json counts = Json::array();
    for (const std::string& count : grid) counts.push_back(number_or_formula(count));
    list.push_back({{"kernel", kernel},
                    {"nodes", nodes},
                    {"grid", counts},
                    {"threads", threads},
                    {"is_fallback", is_fallback}});
  }
  return list;
}

Json to_json(const std::vector<tools::Inspection::Port>& ports) {
  Json list = Json::array();
  for (const auto& port : ports) {
    Json shape = Json::array();
    for (const std::string& size : port.shape) shape.push_back(number_or_formula(size));
    if (!port.form.has_rank) shape = nullptr;
    list.push_back({{"name", port.name},
                    {"dtype", to_string(port.dtype)},
                    {"shape", shape},
                    {"is_sequence", port.form.is_sequence},
                    {"is_optional", port.form.is_optional},
                    {"has_default", port.has_default},
                    {"is_any", port.form.is_any},
                    {"is_cache", port.is_cache}});
  }
  return list;
}

Json to_json(const tools::Inspection& program) {
  return {{"device", program.device},
          {"target", program.target},
          {"inputs", to_json(program.inputs)},
          {"outputs", to_json(program.outputs)},
          {"has_state", program.has_state},
          {"why_no_state", program.why_no_state.empty() ? Json() : Json(program.why_no_state)},
          {"metadata", program.metadata},
          {"kernels", program.kernels},
          {"plans", program.plans},
          {"plan", or_null(program.plan)},
          {"launches", to_json(program.steps)},
          {"is_steered", program.is_steered},
          {"code_bytes", program.code_bytes},
          {"weight_bytes", program.weight_bytes},
          {"allocations", to_json(program.allocations)},
          {"arena_bytes", or_null(program.arena_bytes)},
          {"live_bytes", or_null(program.live_bytes)},
          {"regions", list_regions(program.regions)}};
}

Json to_json(const tools::Outline& outline) {
  return {{"opset", outline.opset},
          {"operators", outline.operators},
          {"unsupported", outline.unsupported}};
}

void show(const tools::Outline& outline, bool with_ports) {
  std::vector<std::string> counts;
  counts.reserve(outline.operators.size());
  for (const auto& [name, count] : outline.operators) counts.push_back(str("{} {}", count, name));
  line("opset     {}", outline.opset);
  line("nodes     {}", join(counts));
  if (!with_ports) return;
  for (const auto& [name, type] : outline.inputs) line("input     {}: {}", name, type);
  for (const std::string& name : outline.outputs) line("output    {}", name);
}

void show(const tools::Inspection& program, bool lists_kernels) {
  line("target    {} ({})", program.target, program.device);
  for (const auto& port : program.inputs) line("input     {}", spell(port));
  for (const auto& port : program.outputs) line("output    {}", spell(port));
  if (program.has_state) line("state     can hold the caches");
  if (!program.why_no_state.empty())
    line("state     cannot hold the caches: {}", program.why_no_state);
  for (const auto& [key, value] : program.metadata) line("metadata  {}: {}", key, value);
  for (int i = 0; i < std::ssize(program.plans); ++i) {
    line("plan      for {}{}", program.plans[i],
         program.plan == i ? ", which these shapes take" : "");
  }
  print(spell_regions(program.regions));
  line("code      {} in {}, {} {}", spell_bytes(program.code_bytes),
       counted(program.kernels, "kernel"), counted(std::ssize(program.steps), "launch", "launches"),
       program.is_steered ? "that the host steers" : "a run");
  if (lists_kernels) {
    for (const auto& step : program.steps) line("{}", spell(step));
  }
  line("weights   {}", spell_bytes(program.weight_bytes));
  if (program.device == "opencl") {  // Elsewhere all are buffers.
    for (const auto& allocation : program.allocations) line("{}", spell(allocation));
  }
  if (program.arena_bytes && program.live_bytes) {
    line("arena     {} at its peak, for {} of tensors alive at once",
         spell_bytes(*program.arena_bytes), spell_bytes(*program.live_bytes));
  }
}

}  // namespace

void show(const std::optional<tools::Outline>& outline,
          const std::vector<tools::Inspection>& programs, bool lists_kernels, bool json) {
  if (json) {
    Json list = Json::array();
    for (const auto& program : programs) list.push_back(to_json(program));
    return print_json({{"onnx", outline ? to_json(*outline) : Json()}, {"programs", list}});
  }
  if (outline) show(*outline, programs.empty());
  for (const auto& program : programs) show(program, lists_kernels);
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
  print_json({{"regions", list_regions(partition.regions)}, {"left_out", left_out}});
}

}  // namespace lissom::cli
