#include "driver/offload.h"

#include "base/error.h"
#include "driver/compile.h"
#include "driver/profiles.h"
#include "graph/builder.h"
#include "offload/fewer_axes.h"
#include "passes/passes.h"

namespace lissom::driver {
namespace {

// The passes that help a library too. Those after them shape the graph for our own kernels, and
// would take its quantisation apart.
graph::Function tidied(const graph::Function& function) {
  graph::Function tidy = passes::merge_common_subexpressions(passes::simplify(function));
  tidy = offload::with_fewer_axes(passes::merge_siblings(passes::recognize_attention(tidy)));
  return passes::merge_common_subexpressions(passes::simplify(tidy));
}

std::vector<offload::LeftOut> run(graph::Module& module, const Options& options, bool builds) {
  module.main = graph::apply_everywhere(module.main, tidied);
  offload::Job job{.libraries = options.offload,
                   .settings = {.precision = options.precision,
                                .keep_fp32 = options.keep_fp32,
                                .profiles = symbol_ranges(module.main, options)},
                   .folder = options.save_regions,
                   .builds = builds};
  if (builds) {
    job.settings.build = {.target = target_of(options),
                          .device_index = options.device_index,
                          .workspace_bytes = options.workspace_bytes,
                          .allows_tf32 = options.allows_tf32};
    if (options.cache != false) job.settings.build.cache = CacheFolder::of_user(options.cache_dir);
  }
  return offload::offload(module.main, job);
}

}  // namespace

void offload_regions(graph::Module& module, const Options& options) {
  if (!options.offload.empty()) {
    run(module, options, true);
  } else if (!options.save_regions.empty()) {
    fail("save_regions: there are regions only with the option offload");
  }
}

std::vector<offload::LeftOut> find_regions(graph::Module& module, const Options& options) {
  module = lower(std::move(module), options, "offload", {.skipped = {"offload"}});
  return run(module, options, false);
}

}  // namespace lissom::driver
