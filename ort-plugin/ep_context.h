// EPContext nodes, each of which holds a compiled region or names the .lsm file that does.
#pragma once

#include <lissom/lissom.hpp>
#include <string>

#include "api.h"
#include "options.h"

namespace lissom::ort {

// Of any provider.
bool is_context(Ort::ConstNode node);
bool is_our_context(Ort::ConstNode node);

// `model_path` is that of the session's model, and empty for one in memory. The node's inputs and
// outputs are the compiled model's, in its order.
Ort::Node write_context(const Model& model, const std::string& name, const std::string& model_path,
                        const ContextOptions& options);
Model read_context(Ort::ConstNode node, const std::string& model_path,
                   const ProviderOptions& options);

}  // namespace lissom::ort
