#include "base/error.h"
#include "fuzz/targets.h"
#include "onnx/import.h"

namespace lissom::fuzz {

void read_onnx(std::string_view file) {
  graph::Module module;
  try {
    module = onnx::import_bytes(share(std::string(file)));
  } catch (const Error&) {
    return;
  }
  graph::verify(module);
}

}  // namespace lissom::fuzz
