// A hand-written kernel as an operation among the others.
#pragma once

#include "dim/analysis.h"
#include "graph/op.h"
#include "kernel/kernel.h"

namespace lissom::graph {

// The operands are for the kernel's input, constant and inout parameters, and the results are its
// output and inout ones, each in the order of the signature. Like every value, the operand for an
// inout parameter never changes: its storage is updated only if nothing else needs it.
struct KernelCall {
  static constexpr std::string_view name = "call_kernel";
  std::string kernel;
  Shape sizes;            // For the kernel's sizes that are no size of an operand, in their order.
  bool in_place = false;  // A claim that nothing reads the inout operands afterwards.
  // The module's kernel of that name, with its indices checked. Passes see one function at a time,
  // so the call carries it.
  std::shared_ptr<const kernel::Kernel> definition;

  // The module must get the kernel too.
  static KernelCall of(kernel::Kernel kernel, Shape sizes = {});

  void fields(Fields& f) { f("kernel", kernel), f("sizes", sizes), f("in_place", in_place); }
  std::vector<Type> infer(TypeContext& cx) const;
  bool has_effect() const;
  // Null unless has_formula().
  kernel::Expr element(Operands& in, const Shape& at) const;

  // The parameter that each operand is for.
  std::vector<kernel::Buffer> operand_parameters() const;
  // The value of each of the kernel's sizes, given the types of the operands.
  Bindings bind_sizes(const std::function<const Type&(int operand)>& type_of) const;

  // Whether it is a short block with one result, which it writes whole. Then it has a meaning by
  // element, and fuses as a primitive does.
  bool has_formula() const;
  // For such a block: whether each element of the result reads the operand only at its own index.
  bool reads_in_step(int operand) const;
};

}  // namespace lissom::graph
