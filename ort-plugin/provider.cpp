#include "provider.h"

#include "base/error.h"
#include "base/stopwatch.h"
#include "base/words.h"
#include "copies.h"
#include "ep_context.h"
#include "stream.h"

namespace lissom::ort {
namespace {

ProviderOptions options_of(const OrtSessionOptions& session, const Gpu* gpu) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &pairs));
  const auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  return read_options({entries.begin(), entries.end()},
                      gpu != nullptr ? std::optional(gpu->ordinal) : std::nullopt);
}

}  // namespace

Provider::Provider(Gpu* gpu, const OrtSessionOptions& session, const OrtLogger* logger)
    : gpu_(gpu),
      logger_(logger),
      options_(options_of(session, gpu)),
      region_options_(options_.for_lissom),
      claims_(options_, region_options_, gpu != nullptr, logger) {
  for (const std::string& key : options_.without_effect) {
    log(logger, ORT_LOGGING_LEVEL_WARNING, str("{} does nothing in Lissom", key).c_str());
  }
  serve<"OrtEp::GetName", &Provider::name>(GetName);
  serve<"OrtEp::GetCapability", &Provider::claim>(GetCapability);
  serve<"OrtEp::Compile", &Provider::compile>(Compile);
  serve<"OrtEp::ReleaseNodeComputeInfos", &Provider::release_regions>(ReleaseNodeComputeInfos);
  serve<"OrtEp::OnRunStart", &Provider::begin>(OnRunStart);
  if (gpu == nullptr) return;
  copy_kernels_ = make_copy_kernels(*gpu);
  serve<"OrtEp::OnRunEnd", &Provider::end>(OnRunEnd);
  serve<"OrtEp::CreateSyncStreamForDevice", &Provider::make_stream>(CreateSyncStreamForDevice);
  serve<"OrtEp::GetKernelRegistry", &Provider::find_kernels>(GetKernelRegistry);
}

// ONNX Runtime only logs a failure here, and goes on without us. So the runs fail instead.
void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  try {
    claims_.make(Ort::ConstGraph(graph), claims);
  } catch (...) {
    failed_claim_ = std::current_exception();
    throw;
  }
}

// ONNX Runtime releases what it has been given so far, even if this fails.
void Provider::compile(const OrtGraph** graphs, const OrtNode** fused, size_t count,
                       OrtNodeComputeInfo** regions, OrtNode** contexts) {
  claims_.check_names();
  claims_.log_warnings();
  for (size_t i = 0; i < count; ++i) {
    const Ort::ConstGraph graph(graphs[i]);
    const Ort::ConstNode node(fused[i]);
    const bool is_compiled = is_our_context(graph.GetNodes().at(0));
    auto region = is_compiled ? load_region(graph, node) : compile_region(graph, node);
    if (options_.context.is_written) {
      // Its device may be on another machine.
      contexts[i] =
          write_context(region->model(), node.GetName(), graph.GetModelPath(), options_.context)
              .release();
    } else {
      region->load();
    }
    regions[i] = region.release();
  }
}

std::unique_ptr<Region> Provider::compile_region(Ort::ConstGraph graph,
                                                 Ort::ConstNode fused) const {
  const Stopwatch watch;
  Outline outline = read_graph(graph, Weights::Copied);
  claims_.stale_shapes().forget(outline);
  const auto source = std::make_shared<const onnx::Model>(as_region(outline));
  Model model(capi::compile(source, region_options_.for_region(source->graph)));
  log(logger_, ORT_LOGGING_LEVEL_INFO,
      str("Lissom compiled {} for {} in {:.2f} s", counted(std::ssize(source->graph.nodes), "node"),
          lissom_model_target(model.get()), watch.seconds())
          .c_str());

  PortNames names{.outputs = source->graph.outputs};
  for (const onnx::Input& input : source->graph.inputs) names.inputs.push_back(input.name);
  return std::make_unique<Region>(std::move(model), names, fused, gpu_);
}

// ONNX Runtime's rewrites may have renamed the node's values since it was written.
std::unique_ptr<Region> Provider::load_region(Ort::ConstGraph graph, Ort::ConstNode fused) const {
  const Ort::ConstNode node = graph.GetNodes().at(0);
  return with_context(str("node \"{}\" (EPContext)", node.GetName()), [&] {
    return std::make_unique<Region>(
        read_context(node, graph.GetModelPath(), options_),
        PortNames{names_of(node.GetInputs()), names_of(node.GetOutputs())}, fused, gpu_);
  });
}

void Provider::release_regions(OrtNodeComputeInfo** regions, size_t count) {
  for (size_t i = 0; i < count; ++i) delete static_cast<Region*>(regions[i]);
}

// If the main graph has no region, nothing has told of its claims yet.
void Provider::begin(const OrtRunOptions* /*options*/) {
  if (failed_claim_) std::rethrow_exception(failed_claim_);
  claims_.check_names();
  std::call_once(first_run_, &Claims::log_warnings, &claims_);
  if (gpu_ != nullptr) begin_run();
}

void Provider::end(const OrtRunOptions* /*options*/, bool waits) const { end_run(waits); }

void Provider::make_stream(const OrtMemoryDevice* /*memory*/, OrtSyncStreamImpl** made) const {
  *made = new Stream(*gpu_, options_.stream);
}

}  // namespace lissom::ort
