#include "tools/check/check.h"

#include <algorithm>

#include "base/error.h"
#include "driver/compile.h"
#include "driver/likely_sizes.h"
#include "graph/builder.h"
#include "graph/copy.h"
#include "tools/check/diagnose.h"
#include "tools/check/numbers.h"

namespace lissom::tools {
namespace {

using runtime::Object;

// The unoptimised run needs a graph, and kernels that any device can run.
bool has_unoptimised_form(const graph::Module& module) {
  bool is_fused = false;
  graph::for_each_node(module.main,
                       [&](const graph::Node& node) { is_fused |= node.op.name() == "call"; });
  const auto is_block = [](const auto& entry) { return entry.second.block() != nullptr; };
  return !is_fused && std::ranges::all_of(module.kernels, is_block);
}

driver::Shapes shapes_of(const NamedValues& values) {
  driver::Shapes shapes;
  for (const auto& [name, value] : values) {
    if (value.kind == Object::Kind::Tensor) shapes[name] = value.tensor.shape();
  }
  return shapes;
}

DType coarser(DType a, DType b) {
  return b == DType::BF16 || (b == DType::F16 && !is_half(a)) ? b : a;
}

DType coarsest_type(const graph::Function& function, DType precision) {
  graph::for_each_node(function, [&](const graph::Node& node) {
    for (const graph::Type& result : node.results) precision = coarser(precision, result.dtype);
  });
  return precision;
}

double usual_tolerance(DType coarsest) {
  if (coarsest == DType::BF16) return 8e-2;
  return coarsest == DType::F16 ? 1e-2 : 1e-4;
}

NamedValues by_name(const runtime::Program& program, std::vector<Object> outputs) {
  NamedValues named;
  for (size_t i = 0; i < outputs.size(); ++i)
    named[program.outputs[i].name] = std::move(outputs[i]);
  return named;
}

void add_warnings(const std::string& name, const Object& output, CheckReport& report) {
  const auto warn = [&](std::string_view what) {
    report.warnings.push_back(str("output \"{}\" {}", name, what));
  };
  if (is_empty(output)) warn("is empty, so comparing it shows little");
  if (is_constant(output)) warn("is constant, so comparing it shows little");
  if (extent_of(output).has_infinity) warn("holds infinities");
}

CheckReport judge(const runtime::Program& program, const NamedValues& inputs,
                  const std::vector<Object>& outputs, const NamedValues& expected,
                  const CheckRequest& request, double tolerance) {
  for (const auto& own : request.tolerances) find_port(program.outputs, own.first, "output");
  CheckReport report{.tolerance = tolerance};
  for (const auto& [name, value] : inputs) {
    report.inputs[name] = type_of(value);
    if (extent_of(value).has_nan) report.warnings.push_back(str("input \"{}\" holds NaN", name));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const runtime::Port& port = program.outputs[i];
    CheckReport::Output output{port.name, type_of(outputs[i])};
    output.has_nan = extent_of(outputs[i]).has_nan;
    if (const auto wanted = expected.find(port.name); wanted != expected.end()) {
      output.expected_type = type_of(wanted->second);
      output.error = distance(outputs[i], wanted->second);
    } else {
      report.warnings.push_back(str("output \"{}\" is not among the saved ones", port.name));
    }
    output.tolerance = is_float(port.dtype) ? tolerance : 0;
    if (const auto own = request.tolerances.find(port.name); own != request.tolerances.end()) {
      if (!is_float(port.dtype))
        fail("output \"{}\" has the type {}, so it must be equal and takes no tolerance", port.name,
             port.dtype);
      output.tolerance = own->second;
    }
    output.passed = !output.has_nan && output.error <= output.tolerance;
    report.passed &= output.passed;
    report.outputs.push_back(std::move(output));
    add_warnings(port.name, outputs[i], report);
  }
  return report;
}

CheckReport judge_by_saved(const runtime::Model& model, const NamedValues& inputs,
                           const CheckRequest& request, double tolerance) {
  const NamedValues expected =
      fit_to_ports(model.program().outputs, *request.saved_outputs, "output");
  if (expected.empty()) fail("there are no saved outputs to compare with");
  CheckReport report =
      judge(model.program(), inputs, run(model, inputs), expected, request, tolerance);
  report.has_saved_outputs = true;
  return report;
}

NamedValues inputs_for(const runtime::Program& program, const CheckRequest& request,
                       const Bindings& guesses = {}) {
  NamedValues given = fit_to_ports(program.inputs, request.inputs, "input");
  // Saved outputs go with certain inputs, so one that was forgotten is an error.
  if (request.saved_outputs && !given.empty() && request.shapes.empty()) return given;
  return complete_inputs(program, given, driver::parse_shapes(request.shapes), guesses);
}

}  // namespace

runtime::Model Subject::load(graph::Module fused) const {
  if (tamper) tamper(fused);
  return runtime::Model(driver::compile(std::move(fused), options), load_options);
}

runtime::Model Subject::load_unoptimised(graph::Module module, const NamedValues& inputs,
                                         const passes::Watcher& watcher) const {
  runtime::LoadOptions on_cpu = load_options;
  on_cpu.device_index = 0;
  return runtime::Model(driver::compile_unoptimised(std::move(module), shapes_of(inputs), watcher),
                        on_cpu);
}

CheckReport check(const graph::Module& module, const Subject& subject,
                  const CheckRequest& request) {
  if (!module.functions.empty()) {
    return check(driver::lower(copy_of(module), subject.options, "inline"), subject, request);
  }
  const runtime::Model model =
      subject.load(driver::lower(copy_of(module), subject.options, "fuse"));
  if (!has_unoptimised_form(module)) return check(model, request);
  const runtime::Program& program = model.program();
  const NamedValues inputs = inputs_for(
      program, request, driver::likely_sizes(module.main, subject.options.likely_shapes()));
  const DType coarsest = coarsest_type(module.main, subject.options.precision);
  const bool has_tf32 = subject.options.allows_tf32;  // It has the digits of f16.
  const double tolerance = request.tolerance.value_or(
      usual_tolerance(has_tf32 ? coarser(coarsest, DType::F16) : coarsest));

  CheckReport report;
  if (request.saved_outputs) {
    report = judge_by_saved(model, inputs, request, tolerance);
  } else {
    const std::vector<Object> outputs = run(model, inputs);
    const auto run_unoptimised = [&] {
      return run(subject.load_unoptimised(copy_of(module), inputs), inputs);
    };
    const NamedValues expected =
        by_name(program, with_context("the unoptimised run", run_unoptimised));
    report = judge(program, inputs, outputs, expected, request, tolerance);
  }
  const bool may_overflow = coarsest == DType::F16 || subject.options.precision == DType::F16;
  if (!report.passed || may_overflow) diagnose(module, subject, inputs, coarsest, report);
  return report;
}

CheckReport check(const runtime::Model& model, const CheckRequest& request) {
  if (!request.saved_outputs) {
    fail(
        "a model that is compiled or fused has no unoptimised form; give its .onnx file, or "
        "--outputs");
  }
  DType coarsest = DType::F32;
  for (const runtime::Port& port : model.program().outputs)
    coarsest = coarser(coarsest, port.dtype);
  return judge_by_saved(model, inputs_for(model.program(), request), request,
                        request.tolerance.value_or(usual_tolerance(coarsest)));
}

}  // namespace lissom::tools
