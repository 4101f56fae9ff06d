// A strict stand-in for TensorRT. It holds its caller to TensorRT's rules, keeps a transcript,
// fails at any call that a test names, and computes with ONNX Runtime.
// tests/python/tensorrt_double.py controls it.
#pragma once

#include <NvInferRuntime.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

#define DOUBLE_EXPORT extern "C" [[gnu::visibility("default")]]

namespace trt_double {

namespace nv = nvinfer1;
using lissom::str;
using Numbers = std::vector<int64_t>;

// A fault of the caller's, which fails the test even if the caller carries on.
class BrokenRule : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <class... Args>
void rule(bool holds, std::string_view pattern, const Args&... args) {
  if (!holds) throw BrokenRule(str(pattern, args...));
}

// For where nothing may be thrown.
void note_broken_rule(std::string_view what);

// Records a call, given as its name and any arguments, and does its work. If that throws or a test
// wants the call to fail, it logs why and returns false.
bool call(const std::string& spelling, const std::function<void()>& work);

// Why this thread's last failed call did.
std::string& latest_error();

template <class Result, class Work>
Result call_or(Result failure, const std::string& spelling, const Work& work) {
  Result result = failure;
  call(spelling, [&] { result = work(); });
  return result;
}

int32_t version();
// Checks what each of the library's factories is given.
void greet(void* logger, int32_t headers_version);

// A member of each object that the caller must delete.
class Life {
 public:
  explicit Life(const char* name);
  Life(const Life&) = delete;
  Life& operator=(const Life&) = delete;
  ~Life();

  // `other` must outlive this.
  void needs(const Life& other);

 private:
  using Count = std::shared_ptr<std::atomic<int>>;

  const char* name_;
  Count dependants_ = std::make_shared<std::atomic<int>>(0);
  std::vector<Count> needed_;
};

nv::Dims to_dims(const Numbers& shape);
Numbers to_numbers(const nv::Dims& dims);

}  // namespace trt_double
