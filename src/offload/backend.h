// What a library must tell the compiler, to be handed regions of a model.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "graph/graph.h"
#include "graph/ops/offload.h"
#include "offload/symbol_ranges.h"
#include "offload/tensorrt/builder.h"
#include "passes/match.h"

namespace lissom::offload {

struct Settings {
  tensorrt::Settings build;
  DType precision = DType::F32;
  std::vector<std::string> keep_fp32;
  std::vector<SymbolRanges> profiles;  // At least one.

  bool keeps_fp32(const graph::Node& node) const;
};

// An answer about one node.
struct Claim {
  // The node, or a pattern that starts with it and that only its last node's results leave.
  std::vector<const graph::Node*> nodes;
  std::string refusal;  // Why there are no nodes.
};

// A region between describe() and build().
struct Region {
  std::string name;
  graph::Offload op;  // The names of its body's inputs and outputs are those for the library.
  std::string origin;
  SharedBytes onnx;  // If the library takes that.
  std::vector<Profile> profiles;

  const graph::Function& body() const { return *op.body[0]; }
};

// One serves a whole compile. Only open() and build() may need the library or a device.
class Backend {
 public:
  virtual ~Backend() = default;

  // It is asked only about operations on plain tensors on the model's device.
  virtual Claim claim(const graph::Node& node, const passes::Uses& uses,
                      const graph::Function& function) const = 0;
  // Whether claims of single nodes join into the largest regions, or else each claim is a region.
  virtual bool joins_claims() const = 0;
  // Fills in what the region's op says beside its body and what is built.
  virtual void describe(Region& region) const = 0;

  // Throws an Error that says what is missing, which fails the compile.
  virtual void open() = 0;
  // What the runtime's side of the library loads. After an Error, the region stays ours.
  virtual SharedBytes build(const Region& region) = 0;
};

// The settings must outlive them.
std::unique_ptr<Backend> make_tensorrt(const Settings& settings);
std::unique_ptr<Backend> make_cublas(const Settings& settings);

}  // namespace lissom::offload
