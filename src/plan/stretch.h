// Plans nodes that run with no word to the host: their buffers, checks and launches.
#pragma once

#include <map>
#include <span>

#include "plan/plan.h"

namespace lissom::plan {

// A program in the making.
struct Draft {
  const graph::Kernels& kernels;
  const kernel::Target& target;
  const Bindings& likely;
  Code code;
  runtime::Program program;

  // The position in the program. Each kernel is added once, as are constants with equal bytes.
  int number_of(const std::string& kernel);
  int number_of(const Tensor& constant);
  int number_of(const Tensor& constant, const runtime::Texture& texture);

  std::map<std::string, int> kernel_numbers;
  std::map<std::string_view, int> constant_numbers;
  std::map<std::pair<Tensor::Sizes, std::string_view>, int> texture_numbers;
};

using Nodes = std::span<const std::unique_ptr<graph::Node>>;

// Adds the steps and buffers to the program. Allocs that are no inputs or outputs lie in the arena.
runtime::Stretch plan_stretch(Draft& draft, Nodes nodes, std::span<const graph::Value> inputs,
                              std::span<const graph::Value> outputs);

}  // namespace lissom::plan
