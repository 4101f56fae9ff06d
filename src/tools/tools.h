// Looking at compiled models and timing them.
#pragma once

#include "dim/analysis.h"
#include "driver/options.h"
#include "runtime/model.h"
#include "tools/reports.h"

namespace lissom::tools {

// What the named inputs' shapes say of the program's symbols. Throws an Error if they do not fit.
Bindings bind_shapes(const runtime::Program& program, const driver::Shapes& shapes);

// Adds seeded inputs for those that `given` lacks. Every size must follow from the model, from
// `given` or from `shapes`.
NamedTensors complete_inputs(const runtime::Program& program, NamedTensors given,
                             driver::Shapes shapes);

Inspection inspect(const runtime::Program& program, const driver::Shapes& shapes);

Timing bench(const runtime::Model& model, const NamedTensors& inputs, const BenchOptions& options);

}  // namespace lissom::tools
