#include "claims.h"

#include <algorithm>

#include "base/error.h"
#include "base/words.h"
#include "ep_context.h"
#include "onnx/write.h"

namespace lissom::ort {
namespace {

// Before this version, a fused node is not given the values that its bodies capture.
constexpr int kPassesCaptures = 27;

// The reason for a node that is somebody's already, which needs no telling.
constexpr const char* kTaken = "";

void claim(const std::vector<const OrtNode*>& nodes, bool takes_constants,
           OrtEpGraphSupportInfo* claims) {
  const OrtNodeFusionOptions fusion{ORT_API_VERSION, takes_constants};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                      nodes.size(), &fusion));
}

std::string name_of_operator(Ort::ConstNode node) {
  return onnx::operator_name({.domain = node.GetDomain(), .op_type = node.GetOperatorType()});
}

// An operator's domain may be left out.
bool is_named_by(std::string_view name, const std::string& given) {
  return name == given || name.ends_with("." + given);
}

// A plugin cannot tell a call of one from a custom operator.
bool may_be_a_function(const onnx::Node& node) {
  return !node.domain.empty() && node.domain != "ai.onnx.ml" && node.domain != "com.microsoft";
}

}  // namespace

Claims::Claims(const ProviderOptions& options, RegionOptions& region_options, bool has_gpu,
               const OrtLogger* logger)
    : options_(options),
      region_options_(region_options),
      has_gpu_(has_gpu),
      logger_(logger),
      operators_(capi::operator_names(options.for_lissom)) {}

void Claims::make(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  const Ort::ConstNode parent = graph.GetParentNode();
  if (std::exchange(has_seen_main_, parent == nullptr)) {
    warnings_.clear();
    mistake_.reset();
  }
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    operators_in_model_.insert(name_of_operator(node));
  }
  // Bodies come before their node, and are better compiled with it. An EPContext model has no place
  // for a region inside a body.
  if (parent != nullptr && (options_.context.is_written || !reason_to_leave(parent))) return;
  claim_regions(graph, claims);
}

void Claims::claim_regions(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  Reasons reasons;
  bool is_compiled = false;
  for (const Ort::ConstNode& node : nodes) {
    if (!node.GetEpName().empty()) {
      reasons.emplace_back(kTaken);
      is_compiled |= node.GetEpName() == kProviderName;
    } else if (is_our_context(node)) {
      claim({node}, false, claims);
      reasons.emplace_back(kTaken);
      is_compiled = true;
    } else {
      reasons.push_back(reason_to_leave(node));
    }
  }

  const Rules rules{
      [&](const onnx::Input& type, bool is_shared) { return why_not_passed(type, is_shared); },
      [&](const onnx::Model& region) {
        return capi::try_import(region, region_options_.for_region(region.graph));
      },
      options_.least_nodes,
  };
  Outline outline = read_graph(graph, Weights::Borrowed);
  std::optional<std::string> stale;
  if (has_seen_main_ && !is_compiled) {
    mistake_ = region_options_.learn_names(outline);
    if (!mistake_) mistake_ = find_unknown_operator();
    stale = stale_shapes_.look_through(outline, rules.try_import);
    stale_shapes_.forget(outline);
  }
  const std::vector<Nodes> regions = partition(outline, rules, reasons);
  for (const Nodes& region : regions) {
    std::vector<const OrtNode*> members;
    for (const size_t position : region) members.push_back(nodes[position]);
    claim(members, true, claims);
  }

  report(outline.model.graph, reasons);
  if (stale && !regions.empty() && regions[0].size() < nodes.size()) {
    warnings_.push_back(
        str("the model declares a fixed shape for \"{}\", which varies. So Lissom trusts none of "
            "its value_info, and may be faster if that is removed",
            *stale));
  }
  // No compile will follow, and the session may be refused before its first run.
  if (regions.empty() && std::ranges::none_of(outline.model.graph.nodes, may_be_a_function)) {
    log_warnings();
  }
}

void Claims::log_warnings() {
  if (!has_seen_main_) return;
  for (const std::string& text : std::exchange(warnings_, {})) {
    log(logger_, ORT_LOGGING_LEVEL_WARNING, text.c_str());
  }
}

void Claims::check_names() const {
  if (mistake_) fail("{}", *mistake_);
}

std::optional<std::string> Claims::find_unknown_operator() const {
  for (const std::string& given : options_.excluded_operators) {
    const auto is_it = [&](const std::string& name) { return is_named_by(name, given); };
    if (std::ranges::any_of(operators_, is_it)) continue;
    if (std::ranges::any_of(operators_in_model_, is_it)) continue;
    return str("op_types_to_exclude: neither Lissom nor the model has an operator \"{}\"", given);
  }
  return std::nullopt;
}

std::optional<std::string> Claims::reason_to_leave(Ort::ConstNode node) const {
  if (host_version() < kPassesCaptures && !node.GetImplicitInputs().empty()) {
    return str("its bodies use outer values, which needs ONNX Runtime 1.{}", kPassesCaptures);
  }
  return operator_to_leave(node);
}

std::optional<std::string> Claims::operator_to_leave(Ort::ConstNode node) const {
  const std::string name = name_of_operator(node);
  for (const std::string& given : options_.excluded_operators) {
    if (is_named_by(name, given)) return str("the options exclude {}", given);
  }
  if (!operators_.contains(name)) return str("Lissom has no {}", name);
  for (const auto& [attribute, body] : node.GetSubgraphs()) {
    for (const Ort::ConstNode& inner : body.GetNodes()) {
      // A region that is compiled already, which only ONNX Runtime can call.
      if (!inner.GetEpName().empty()) return str("its {} is partly compiled", attribute);
      if (auto reason = operator_to_leave(inner)) return reason;
    }
  }
  return std::nullopt;
}

// A fused node can make nothing but tensors, and ONNX Runtime has no strings on a GPU. Its Memcpy
// nodes, which stand between the host's nodes and a GPU's, take only the types of IR version 9.
std::string Claims::why_not_passed(const onnx::Input& type, bool is_shared) const {
  if (const auto* other = std::get_if<onnx::Unsupported>(&type.dtype)) return other->what;
  const DType dtype = std::get<DType>(type.dtype);
  const bool is_copied = onnx::type_number(dtype) <= ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ;
  const bool stays_on_host = dtype == DType::String || (is_shared && !is_copied);
  return has_gpu_ && stays_on_host ? str("a tensor of {} beside a GPU", dtype) : "";
}

void Claims::report(const onnx::Graph& graph, const Reasons& reasons) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> lines;
  for (size_t i = 0; i < reasons.size(); ++i) {
    if (!reasons[i] || reasons[i]->empty()) continue;
    const onnx::Node& node = graph.nodes[i];
    const std::string label =
        str("node \"{}\" ({})",
            node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name, node.op_type);
    lines.push_back(reasons[i]->starts_with(label) ? *reasons[i] : label + ": " + *reasons[i]);
  }
  const size_t count = lines.size();
  if (count == 0) return;
  if (count > kMostShown) {
    lines.resize(kMostShown);
    lines.push_back(str("and {} more", count - kMostShown));
  }
  warnings_.push_back(str("Lissom leaves {} of {} to other providers:\n  {}", count,
                          counted(std::ssize(reasons), "node"), join(lines, "\n  ")));
}

}  // namespace lissom::ort
