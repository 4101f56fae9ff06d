// Which nodes of a session's graphs Lissom takes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "api.h"
#include "options.h"
#include "partition.h"
#include "region_options.h"
#include "stale_shapes.h"

namespace lissom::ort {

class Claims {
 public:
  Claims(const ProviderOptions& options, RegionOptions& region_options, bool has_gpu,
         const OrtLogger* logger);

  // ONNX Runtime asks in rounds, each of which ends with the main graph. It expands the model's own
  // functions between them, so only the last round says what is left and which names there are.
  void make(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);

  // For when no round will follow. They wait until the main graph has had its turn.
  void log_warnings();
  void check_names() const;  // Throws an Error if an option names what the model does not have.

  const StaleShapes& stale_shapes() const { return stale_shapes_; }

 private:
  void claim_regions(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  std::optional<std::string> find_unknown_operator() const;

  // What shows without an import.
  std::optional<std::string> reason_to_leave(Ort::ConstNode node) const;
  std::optional<std::string> operator_to_leave(Ort::ConstNode node) const;
  std::string why_not_passed(const onnx::Input& type, bool is_shared) const;
  void report(const onnx::Graph& graph, const Reasons& reasons);

  const ProviderOptions& options_;
  RegionOptions& region_options_;
  const bool has_gpu_;
  const OrtLogger* logger_;
  const std::set<std::string> operators_;
  std::set<std::string> operators_in_model_;
  StaleShapes stale_shapes_;

  // Of the latest round.
  bool has_seen_main_ = false;
  std::vector<std::string> warnings_;
  std::optional<std::string> mistake_;
};

}  // namespace lissom::ort
