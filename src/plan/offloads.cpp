#include "plan/offloads.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops/storage.h"
#include "graph/splice.h"

namespace lissom::plan {
namespace {

using graph::Node;
using graph::Value;

std::vector<Value> inline_offload(graph::Builder& build, const graph::Offload& offload,
                                  std::vector<Value> operands) {
  const graph::Function& body = *offload.body[0];
  graph::Renewed given = with_inputs(body, operands);
  for (const auto& [name, value] : body.outputs) {
    if (value.made_by<graph::Alloc>() == nullptr || given.contains(value)) {
      fail("output \"{}\" of an offload is not an alloc of its own", name);
    }
    operands.push_back(given[value] = build(value.node->op));
  }
  const auto calls = std::ranges::count_if(
      body.nodes, [](const auto& node) { return node->op.name() == graph::Call::name; });
  build.add(LibraryCall{describe(offload), offload.sizes, static_cast<int>(calls)},
            std::move(operands));
  return splice(build, body, std::move(given));
}

graph::Function with_offloads_inlined(const graph::Function& function) {
  return copy_nodes(function, [](graph::Builder& build, const Node& node, std::vector<Value> in) {
    const auto* offload = node.op.as<graph::Offload>();
    return offload != nullptr ? inline_offload(build, *offload, std::move(in))
                              : results_of(build.add(node.op, std::move(in)));
  });
}

bool are_alike(const std::vector<runtime::Port>& a, const std::vector<runtime::Port>& b) {
  return std::ranges::equal(a, b, {}, &runtime::Port::shape, &runtime::Port::shape);
}

}  // namespace

runtime::Offload describe(const graph::Offload& offload) {
  const Tensor built = offload.built.dense();
  runtime::Offload described{.library = offload.library,
                             .bytes = {built.storage(), static_cast<size_t>(built.bytes())},
                             .min = offload.min,
                             .opt = offload.opt,
                             .max = offload.max};
  auto name = offload.names.begin();
  const auto port = [&](Value value) {
    return runtime::Port{*name++, offload.stored_type(value.dtype()), value.shape()};
  };
  for (const Value input : offload.body[0]->inputs) described.inputs.push_back(port(input));
  for (const auto& output : offload.body[0]->outputs)
    described.outputs.push_back(port(output.value));
  described.size_names.assign(name, offload.names.end());
  return described;
}

void inline_offloads(graph::Module& module) {
  bool has_any = false;
  for_each_node(module.main,
                [&](const Node& node) { has_any |= node.op.as<graph::Offload>() != nullptr; });
  if (has_any) module.main = apply_everywhere(module.main, with_offloads_inlined);
}

int number_of(const runtime::Offload& offload, runtime::Program& program) {
  const auto is_same = [&](const runtime::Offload& other) {
    return other.bytes.data == offload.bytes.data && are_alike(other.inputs, offload.inputs) &&
           are_alike(other.outputs, offload.outputs);
  };
  const auto number = std::ranges::find_if(program.offloads, is_same) - program.offloads.begin();
  if (number == std::ssize(program.offloads)) program.offloads.push_back(offload);
  return static_cast<int>(number);
}

}  // namespace lissom::plan
