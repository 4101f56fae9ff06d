#include "rules.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

namespace trt_double {
namespace {

struct State {
  std::mutex mutex;
  std::string transcript;
  std::string failing;
  std::string taken;
  std::atomic<nv::ILogger*> logger = nullptr;
  std::atomic<int> objects = 0;
};

State& state() {
  static auto* const never_deleted = new State;
  return *never_deleted;
}

// Whether the call is to fail.
bool record(std::string_view line) {
  const std::scoped_lock lock(state().mutex);
  state().transcript += str("{}\n", line);
  return line.substr(0, line.find(' ')) == state().failing;
}

void log_error(const char* message) {
  latest_error() = message;
  nv::ILogger* logger = state().logger;
  if (logger == nullptr) return;
  logger->log(nv::ILogger::Severity::kERROR, message);
  logger->log(nv::ILogger::Severity::kERROR, "a second error, which misleads");
}

}  // namespace

std::string& latest_error() {
  thread_local std::string error;
  return error;
}

void note_broken_rule(std::string_view what) {
  const std::string line = str("BROKEN RULE: {}", what);
  record(line);
  std::fputs((line + "\n").c_str(), stderr);
}

bool call(const std::string& spelling, const std::function<void()>& work) {
  try {
    const bool is_to_fail = record(spelling);
    if (is_to_fail) lissom::fail("the test made this fail");
    work();
    return true;
  } catch (const BrokenRule& broken) {
    note_broken_rule(str("{}: {}", spelling, broken.what()));
    log_error(broken.what());
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  return false;
}

int32_t version() {
  const char* chosen = std::getenv("TENSORRT_DOUBLE_VERSION");
  return chosen != nullptr ? std::stoi(chosen) : NV_TENSORRT_VERSION;
}

void greet(void* logger, int32_t headers_version) {
  auto* given = static_cast<nv::ILogger*>(logger);
  const nv::ILogger* earlier = state().logger.exchange(given);
  if (given == nullptr || (earlier != nullptr && earlier != given)) {
    note_broken_rule("a process has one logger");
  }
  if (headers_version / 10000 != version() / 10000 || headers_version > version()) {
    note_broken_rule(
        str("headers of {} were used with the library {}", headers_version, version()));
  }
}

Life::Life(const char* name) : name_(name) { ++state().objects; }

Life::~Life() {
  if (*dependants_ != 0) note_broken_rule(str("{} was deleted before what needs it", name_));
  for (const Count& count : needed_) --*count;
  --state().objects;
}

void Life::needs(const Life& other) { ++*needed_.emplace_back(other.dependants_); }

nv::Dims to_dims(const Numbers& shape) {
  nv::Dims dims = {static_cast<int32_t>(shape.size())};
  if (shape.size() > std::size(dims.d)) lissom::fail("the rank of {} is too high", shape);
  std::ranges::copy(shape, dims.d);
  return dims;
}

Numbers to_numbers(const nv::Dims& dims) { return {dims.d, dims.d + dims.nbDims}; }

DOUBLE_EXPORT int32_t getInferLibVersion() { return version(); }
DOUBLE_EXPORT int32_t getInferLibBuildVersion() { return 0; }

// From now on each call of that name fails.
DOUBLE_EXPORT void double_fail(const char* name) {
  const std::scoped_lock lock(state().mutex);
  state().failing = name;
}

// A line for each call and each broken rule since this was last called.
DOUBLE_EXPORT const char* double_take_transcript() {
  const std::scoped_lock lock(state().mutex);
  state().taken = std::exchange(state().transcript, {});
  return state().taken.c_str();
}

DOUBLE_EXPORT int double_live_objects() { return state().objects; }

}  // namespace trt_double
