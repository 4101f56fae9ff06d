// Looking at compiled models, feeding them and timing them.
#pragma once

#include "dim/analysis.h"
#include "driver/options.h"
#include "graph/graph.h"
#include "runtime/model.h"
#include "tools/profile.h"
#include "tools/reports.h"

namespace lissom::tools {

// What the named inputs' shapes say of the program's symbols. Throws an Error if they do not fit.
Bindings bind_shapes(const runtime::Program& program, const driver::Shapes& shapes);

// Adds seeded inputs for those that `given` lacks and that are needed or in `shapes`. Every size
// must follow from the model, from `given`, from `shapes` or else from `guesses`.
NamedValues complete_inputs(const runtime::Program& program, NamedValues given,
                            driver::Shapes shapes, const Bindings& guesses = {});

// `role` is "input" or "output". Throws an Error if there is none.
const runtime::Port& find_port(std::span<const runtime::Port> ports, const std::string& name,
                               std::string_view role);
// Makes values of the arrays of files. An array with the name "" is for the only port.
NamedValues fit_to_ports(std::span<const runtime::Port> ports, NamedValues arrays,
                         std::string_view role);
// A file that holds an ONNX TensorProto: its name, which may be empty, and its value.
std::pair<std::string, runtime::Object> read_tensor_proto(const std::string& path);

// They borrow the names.
std::vector<runtime::NamedObject> as_arguments(const NamedValues& values);
// In a new context, so that random numbers repeat.
std::vector<runtime::Object> run(const runtime::Model& model, const NamedValues& inputs);

Outputs interpret_module(const graph::Module& module, const NamedValues& arrays);

Outline outline_of(const std::string& path, const driver::Options& options);
Inspection inspect(const runtime::Program& program, const driver::Shapes& shapes);

// Each caller is a thread that takes the sets of inputs in turn. There is at least one of both.
Timing bench(const runtime::Model& model, std::span<const NamedValues> sets, int callers,
             double seconds);
Profile profile(const runtime::Model& model, const NamedValues& inputs, int repeats);

}  // namespace lissom::tools
