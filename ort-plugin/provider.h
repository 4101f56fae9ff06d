// The execution provider of one session.
#pragma once

#include <memory>
#include <mutex>

#include "claims.h"
#include "gpu.h"
#include "options.h"
#include "region.h"
#include "region_options.h"

namespace lissom::ort {

class Provider : public Callbacks<OrtEp> {
 public:
  // Its tensors are on the `gpu`, or on the host if that is null.
  Provider(Gpu* gpu, const OrtSessionOptions& session, const OrtLogger* logger);

 private:
  const char* name() const { return kProviderName; }

  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  void compile(const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** regions, OrtNode** contexts);
  std::unique_ptr<Region> compile_region(Ort::ConstGraph graph, Ort::ConstNode fused) const;
  std::unique_ptr<Region> load_region(Ort::ConstGraph graph, Ort::ConstNode fused) const;
  void release_regions(OrtNodeComputeInfo** regions, size_t count);

  void begin(const OrtRunOptions* options);
  void end(const OrtRunOptions* options, bool waits) const;
  void make_stream(const OrtMemoryDevice* memory, OrtSyncStreamImpl** made) const;
  void find_kernels(const OrtKernelRegistry** found) const { *found = copy_kernels_; }

  Gpu* gpu_;
  const OrtLogger* logger_;
  const ProviderOptions options_;
  RegionOptions region_options_;
  Claims claims_;
  Ort::KernelRegistry copy_kernels_{nullptr};
  std::exception_ptr failed_claim_;
  std::once_flag first_run_;
};

}  // namespace lissom::ort
