// Runs a model, optimised and not, and records the values inside it.
#pragma once

#include "tools/check/check.h"
#include "tools/check/lineage.h"

namespace lissom::tools {

struct Sample {
  Tensor value;
  int64_t time = 0;  // Counts the samples of a run.
};

struct Trace {
  std::map<Tag, std::vector<Sample>> samples;  // One for each time that the node ran.
  std::vector<runtime::Object> outputs;
};

// Where the optimised model keeps the value of an imported node.
struct Storage {
  DType dtype = DType::F32;
  std::vector<Tag> owners;  // The nodes to pin, for it to be f32.
};

class Tracer {
 public:
  // Compiles both forms, and runs the optimised one.
  Tracer(const Lineage& lineage, const Subject& subject, const NamedValues& inputs);

  // The values that fusion stores anyway.
  const Trace& optimised() const { return optimised_; }
  const std::map<Tag, Storage>& storage() const { return storage_; }

  // These also have the result of each ONNX node, and the factors of contractions.
  Trace unoptimised() const;
  // The unoptimised run records each stored value, but goes on with the optimised run's, so that
  // each group of nodes has the very operands that its kernel had. `shake` moves those by a part of
  // their size, as rounding does. The trace ends early if the run fails.
  Trace on_the_same_operands(double shake = 0) const;
  // It goes on with its own values, shaken.
  Trace shaken_throughout(double shake) const;

 private:
  std::map<int, int64_t> pick_stored(const graph::Function& function,
                                     const passes::fusion::Decisions& decisions);
  std::map<int, int64_t> pick_unoptimised(const graph::Function& function,
                                          const passes::fusion::Decisions& decisions) const;
  Trace run_altered(const Trace* replacements, double shake) const;

  const Lineage& lineage_;
  const NamedValues& inputs_;
  std::map<Tag, Storage> storage_;
  Trace optimised_;
  runtime::Model reference_;
};

}  // namespace lissom::tools
