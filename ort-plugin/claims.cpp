#include "claims.h"

#include "base/str.h"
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

}  // namespace

Claims::Claims(const ProviderOptions& options, RegionOptions& region_options, bool has_gpu,
               const OrtLogger* logger)
    : options_(options),
      region_options_(region_options),
      has_gpu_(has_gpu),
      logger_(logger),
      operators_(capi::operator_names(options.for_lissom)) {}

void Claims::make(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  // Bodies come before their node, and are better compiled with it. An EPContext model has no place
  // for a region inside a body.
  const Ort::ConstNode parent = graph.GetParentNode();
  if (parent != nullptr && (options_.context.is_written || !reason_to_leave(parent))) return;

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

  const Outline outline = read_graph(graph, Weights::Borrowed);
  if (parent == nullptr && !is_compiled) region_options_.learn_names(outline);
  const Rules rules{
      [&](const onnx::Input& type, bool is_shared) { return why_not_passed(type, is_shared); },
      [&](const onnx::Model& region) {
        return capi::try_import(region, region_options_.for_region(region.graph));
      },
      options_.least_nodes,
  };
  for (const Nodes& region : partition(outline, rules, reasons)) {
    std::vector<const OrtNode*> members;
    for (const size_t position : region) members.push_back(nodes[position]);
    claim(members, true, claims);
  }
  report(outline.model.graph, reasons);
}

std::optional<std::string> Claims::reason_to_leave(Ort::ConstNode node) const {
  if (host_version() < kPassesCaptures && !node.GetImplicitInputs().empty()) {
    return str("its bodies use outer values, which needs ONNX Runtime 1.{}", kPassesCaptures);
  }
  return operator_to_leave(node);
}

std::optional<std::string> Claims::operator_to_leave(Ort::ConstNode node) const {
  const std::string type = node.GetOperatorType();
  const std::string name = onnx::operator_name({.domain = node.GetDomain(), .op_type = type});
  if (options_.excluded_operators.contains(type)) return str("the options exclude {}", type);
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

void Claims::report(const onnx::Graph& graph, const Reasons& reasons) const {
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
  const std::string text = str("Lissom leaves {} of {} nodes to other providers:\n  {}", count,
                               reasons.size(), join(lines, "\n  "));
  log(logger_, ORT_LOGGING_LEVEL_WARNING, text.c_str());
}

}  // namespace lissom::ort
