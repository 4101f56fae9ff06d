// The plugin inside a real ONNX Runtime, on the CPU and on the fake driver's GPUs.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "fake_cuda/fake_cuda.h"
#include "host.h"

// Those of the hooked copy of the plugin.
extern "C" {
OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* base, const OrtLogger* logger,
                             OrtEpFactory** factories, size_t room, size_t* count);
OrtStatus* ReleaseEpFactory(OrtEpFactory* factory);
void set_hook(void (*hook)(const char* name));
}

namespace lissom::ort {

using testing::HasSubstr;
using Entries = std::unordered_map<std::string, std::string>;

// ONNX Runtime is the library that LISSOM_TEST_HOST names.
const OrtApiBase& host();
Ort::Env& env();
// Hears each line of ONNX Runtime's log.
inline std::function<void(const std::string& line)> on_log;

class PluginTest : public testing::Test {
 protected:
  PluginTest() { env(); }
  ~PluginTest() override;
};

class Registration {
 public:
  explicit Registration(const char* library = LISSOM_PLUGIN);
  Registration(const Registration&) = delete;
  ~Registration();

 private:
  OrtEnv* env_;
};

Ort::Session open_session(const std::string& model, std::string_view device,
                          const Entries& options = {});

// y = -Abs(x), for x: f32[n, 4].
std::string model_to_compile();
// An EPContext node with the runtime tests' example, compiled for the fake GPU:
//   picked = (2 * x + [10, 20, 30, 40])[picks]
// With `has_host_nodes`, ONNX Runtime negates x before it, and `shifted` after it, if Neg is
// excluded.
std::string model_for_gpu(bool has_host_nodes);

// Runs a model of each kind at `rows`, and holds the outputs against their formulas.
void check_compiled(Ort::Session& session, int64_t rows);
void check_on_gpu(Ort::Session& session, bool has_host_nodes, int64_t rows,
                  const std::vector<int64_t>& picks);

// Registers a library, uses every kind of object that it makes, and unregisters it.
void use_everything(const char* library);

template <class Work>
std::string failure_of(const Work& work) {
  try {
    work();
  } catch (const Ort::Exception& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace lissom::ort
