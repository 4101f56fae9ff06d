#include "graph/kernel_calls.h"

#include <algorithm>
#include <unordered_map>

#include "base/str.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "graph/verify.h"

namespace lissom::graph {
namespace {

struct LateRead {
  const Node* call;
  const Node* reader;  // Null for the return.
};

std::vector<LateRead> find_late_reads(const Function& function) {
  std::unordered_map<Value, const Node*> updated;
  std::vector<LateRead> found;
  const auto read = [&](Value value, const Node* reader) {
    if (updated.empty()) return;
    const auto entry = updated.find(value);
    if (entry != updated.end()) found.push_back({entry->second, reader});
  };
  for (const auto& node : function.nodes) {
    for (const Value operand : node->operands) read(operand, node.get());
    const auto* call = node->op.as<KernelCall>();
    if (call == nullptr || !call->in_place) continue;
    const std::vector<kernel::Buffer> parameters = call->operand_parameters();
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (!parameters[i]->is_inout) continue;
      updated[node->operands[i]] = node.get();
      if (std::ranges::count(node->operands, node->operands[i]) > 1) {
        found.push_back({node.get(), node.get()});
      }
    }
  }
  for (const Output& output : function.outputs) read(output.value, nullptr);
  return found;
}

void verify_constants(const Node& node, const KernelCall& call) {
  const std::vector<kernel::Buffer> parameters = call.operand_parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_constant = node.operands[i].made_by<Constant>() != nullptr;
    if (parameters[i]->scope != kernel::Scope::Constant || is_constant) continue;
    throw NodeError(
        str("the parameter {} of {} takes a constant", parameters[i]->name, call.kernel), node);
  }
}

}  // namespace

void verify_kernel_calls(const Function& function) {
  for (const auto& node : function.nodes) {
    if (const auto* call = node->op.as<KernelCall>()) verify_constants(*node, *call);
  }
  const std::vector<LateRead> reads = find_late_reads(function);
  if (reads.empty()) return;
  const auto [call, reader] = reads[0];
  const std::string_view how = reader == nullptr ? "returned afterwards"
                               : reader == call  ? "also another of its operands"
                                                 : "read again here";
  throw NodeError(
      str("the value that {} updates in place is {}", call->op.as<KernelCall>()->kernel, how),
      reader != nullptr ? *reader : *call);
}

void withdraw_stale_claims(Function& function) {
  for (const LateRead& read : find_late_reads(function)) {
    KernelCall call = *read.call->op.as<KernelCall>();
    call.in_place = false;
    function.nodes[read.call->position]->op = std::move(call);
  }
}

}  // namespace lissom::graph
