// Which nodes of a session's graphs Lissom takes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "api.h"
#include "options.h"
#include "partition.h"
#include "region_options.h"

namespace lissom::ort {

class Claims {
 public:
  Claims(const ProviderOptions& options, RegionOptions& region_options, bool has_gpu,
         const OrtLogger* logger);

  void make(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);

 private:
  // What shows without an import.
  std::optional<std::string> reason_to_leave(Ort::ConstNode node) const;
  std::optional<std::string> operator_to_leave(Ort::ConstNode node) const;
  std::string why_not_passed(const onnx::Input& type, bool is_shared) const;
  void report(const onnx::Graph& graph, const Reasons& reasons) const;

  const ProviderOptions& options_;
  RegionOptions& region_options_;
  const bool has_gpu_;
  const OrtLogger* logger_;
  const std::set<std::string> operators_;
};

}  // namespace lissom::ort
