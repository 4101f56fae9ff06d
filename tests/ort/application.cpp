// A C++ application of ONNX Runtime that knows Lissom only as a plugin, and has no fallback.
//
//   ort_application LIBONNXRUNTIME PLUGIN DEVICE MODEL [KEY VALUE]...
//
// It runs the model on each set of tensors in its standard input, and writes the outputs alike. A
// set is a line with its count. A tensor is a line "TYPE RANK SIZE... NAME", and then its bytes.
#include <iostream>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "host.h"

namespace {

Ort::Value read_tensor(std::string& name) {
  int type = 0;
  size_t rank = 0;
  std::cin >> type >> rank;
  std::vector<int64_t> shape(rank);
  for (int64_t& size : shape) std::cin >> size;
  std::getline(std::cin >> std::ws, name);
  Ort::Value tensor = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                               rank, static_cast<ONNXTensorElementDataType>(type));
  std::cin.read(static_cast<char*>(tensor.GetTensorMutableRawData()),
                static_cast<std::streamsize>(tensor.GetTensorSizeInBytes()));
  return tensor;
}

void write_tensor(const std::string& name, const Ort::Value& tensor) {
  const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
  std::cout << info.GetElementType() << ' ' << info.GetDimensionsCount();
  for (const int64_t size : info.GetShape()) std::cout << ' ' << size;
  std::cout << ' ' << name << '\n';
  std::cout.write(static_cast<const char*>(tensor.GetTensorRawData()),
                  static_cast<std::streamsize>(tensor.GetTensorSizeInBytes()));
}

std::vector<const char*> pointers(const std::vector<std::string>& names) {
  std::vector<const char*> all;
  all.reserve(names.size());
  for (const std::string& name : names) all.push_back(name.c_str());
  return all;
}

void serve(Ort::Session& session) {
  const std::vector<std::string> wanted = session.GetOutputNames();
  for (size_t count = 0; std::cin >> count;) {
    std::vector<std::string> names(count);
    std::vector<Ort::Value> inputs;
    inputs.reserve(count);
    for (std::string& name : names) inputs.push_back(read_tensor(name));
    const std::vector<Ort::Value> outputs =
        session.Run(Ort::RunOptions(), pointers(names).data(), inputs.data(), count,
                    pointers(wanted).data(), wanted.size());
    std::cout << outputs.size() << '\n';
    for (size_t i = 0; i < outputs.size(); ++i) write_tensor(wanted[i], outputs[i]);
    std::cout.flush();
  }
}

void run(std::span<char*> words) {
  if (words.size() < 4) throw std::runtime_error("too few arguments");
  open_host(words[0]);
  std::unordered_map<std::string, std::string> options;
  for (size_t i = 4; i + 1 < words.size(); i += 2) options[words[i]] = words[i + 1];

  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  env.RegisterExecutionProviderLibrary("lissom", words[1]);
  Ort::SessionOptions session_options;
  session_options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  session_options.AppendExecutionProvider_V2(env, {lissom_device(env, words[2])}, options);
  Ort::Session session(env, words[3], session_options);
  serve(session);
}

}  // namespace

int main(int count, char** words) {
  try {
    run(std::span(words, count).subspan(1));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
