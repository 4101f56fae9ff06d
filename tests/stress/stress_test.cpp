// test_stress MODEL.lsm CALLS: eight threads call model.lir at mixed shapes, on the file's device.
// Every answer must be right, and the process must not grow once it has settled.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <lissom/lissom.hpp>
#include <numeric>
#include <random>
#include <thread>

namespace {

using lissom::check;
using lissom::Value;
using Floats = std::vector<float>;

constexpr int kThreads = 8;
constexpr int kCases = 400;  // More shapes than a context remembers.
constexpr int kRounds = 5;
constexpr int64_t kWords = 50;
constexpr int64_t kDepth = 32;

// Sanitizers hold freed memory back.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr double kMostGrowthInMb = INFINITY;
constexpr int kCallsToSettle = 0;
#else
constexpr double kMostGrowthInMb = 2;
// By each thread, before those that count. Its context then holds as many shapes as it ever will.
constexpr int kCallsToSettle = 10 * kCases;
#endif

void expect(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

double resident_mb() {
  double size = 0;
  double pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

template <class T>
Value borrow(const std::vector<T>& elements, std::vector<int64_t> shape) {
  const DLDataType dtype = {std::is_integral_v<T> ? kDLInt : kDLFloat, 8 * sizeof(T), 1};
  return Value(DLTensor{const_cast<T*>(elements.data()),
                        {kDLCPU, 0},
                        static_cast<int32_t>(shape.size()),
                        dtype,
                        shape.data()});
}

void append_attended(const float* query, const std::vector<const float*>& keys, Floats& results) {
  std::vector<double> sums(kDepth);
  double total = 0;
  for (const float* key : keys) {
    const double weight = std::exp(0.25 * std::inner_product(query, query + kDepth, key, 0.0));
    total += weight;
    for (int i = 0; i < kDepth; ++i) sums[i] += weight * key[i];
  }
  for (const double sum : sums) results.push_back(static_cast<float>(sum / total));
}

struct Case {
  Case(const Floats& table, std::mt19937& random)
      : batch(std::uniform_int_distribution(1, 4)(random)),
        cached(std::uniform_int_distribution(0, 40)(random)),
        tokens(std::uniform_int_distribution(1, random() % 2 == 0 ? 4 : 40)(random)) {
    for (int64_t row = 0; row < batch; ++row) {
      std::vector<const float*> keys;
      for (int64_t i = 0; i < cached + tokens; ++i) {
        const int64_t id = std::uniform_int_distribution<int64_t>(0, kWords - 1)(random);
        (i < cached ? past_ids : ids).push_back(id);
        const float* key = keys.emplace_back(&table[id * kDepth]);
        if (i < cached) past.insert(past.end(), key, key + kDepth);
      }
      for (int64_t i = 0; i < tokens; ++i) append_attended(keys[cached + i], keys, expected);
    }
  }

  void verify(const Value& output) const {
    const DLTensor& y = output.tensor();
    expect(y.shape[0] == batch && y.shape[1] == tokens, "an output has the wrong shape");
    const auto is_near = [](float a, float b) { return std::abs(a - b) < 2e-5; };
    expect(std::equal(expected.begin(), expected.end(), static_cast<const float*>(y.data), is_near),
           "an output is wrong");
  }

  int64_t batch;
  int64_t cached;
  int64_t tokens;
  std::vector<int64_t> past_ids;
  std::vector<int64_t> ids;
  Floats past;
  Floats expected;
};

// What one thread has.
class Caller {
 public:
  Caller(const lissom::Model& model, const Floats& table)
      : table_(borrow(table, {kWords, kDepth})) {
    lissom_context* context = nullptr;
    lissom_state* state = nullptr;
    check(lissom_context_create(model.get(), &context));
    context_.reset(context);
    check(lissom_state_create(model.get(), 8, &state));
    state_.reset(state);
  }

  void call_plainly(const Case& one, const std::vector<int64_t>& ids) {
    const Value past = borrow(one.past, {one.batch, one.cached, kDepth});
    one.verify(run(borrow(ids, {one.batch, one.tokens}), &past));
  }

  void call_with_state(const Case& one) {
    lissom_state_reset(state_.get());
    run(borrow(one.past_ids, {one.batch, one.cached}), nullptr);
    one.verify(run(borrow(one.ids, {one.batch, one.tokens}), nullptr));
  }

  void call_with_bad_index(const Case& one) {
    std::vector<int64_t> ids = one.ids;
    ids.back() = kWords;
    std::string message;
    try {
      call_plainly(one, ids);
    } catch (const lissom::Failure& failure) {
      message = failure.what();
    }
    expect(message.find("out of range") != std::string::npos, "a bad index was not reported");
  }

 private:
  // The state stands in for a past that is null.
  Value run(const Value& ids, const Value* past) {
    const std::array names = {"ids", "table", "past"};
    const std::array inputs = {ids.get(), table_.get(), past != nullptr ? past->get() : nullptr};
    const lissom_run_args args = {.struct_size = sizeof args,
                                  .input_count = past != nullptr ? 3U : 2U,
                                  .input_names = names.data(),
                                  .inputs = inputs.data(),
                                  .state = past != nullptr ? nullptr : state_.get()};
    std::array<lissom_value*, 2> results = {};
    check(lissom_context_run(context_.get(), &args, results.data()));
    lissom_value_free(results[1]);
    return Value(results[0]);
  }

  Value table_;
  lissom::Handle<lissom_context, lissom_context_free> context_;
  lissom::Handle<lissom_state, lissom_state_free> state_;
};

void make_calls(Caller& caller, const std::vector<Case>& cases, std::mt19937& random, int count) {
  for (int i = 0; i < count; ++i) {
    const Case& one = cases[random() % cases.size()];
    if (i % 50 == 7) caller.call_with_bad_index(one);
    i % 4 == 0 ? caller.call_with_state(one) : caller.call_plainly(one, one.ids);
  }
}

// Gives the megabytes that the process has once it has settled, and after each round.
std::vector<double> stress(const lissom::Model& model, int calls) {
  std::mt19937 seeds;  // NOLINT(*-random-generator-seed): a failure must come back.
  Floats table(kWords * kDepth);
  for (float& element : table) element = std::uniform_real_distribution<float>(-1, 1)(seeds);
  std::vector<Case> cases;
  cases.reserve(kCases);
  for (int i = 0; i < kCases; ++i) cases.emplace_back(table, seeds);

  std::vector<double> megabytes;
  std::barrier round(kThreads, [&]() noexcept { megabytes.push_back(resident_mb()); });
  // An exception that leaves a thread ends the process, with its message.
  const auto work = [&](std::mt19937 random, bool keeps_caller) {
    Caller caller(model, table);
    make_calls(caller, cases, random, kCallsToSettle);
    round.arrive_and_wait();
    for (int i = 0; i < kRounds; ++i) {
      if (!keeps_caller) caller = Caller(model, table);
      make_calls(caller, cases, random, calls / kRounds / kThreads);
      round.arrive_and_wait();
    }
  };
  std::array<std::thread, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) threads[i] = std::thread(work, std::mt19937(seeds()), i > 1);
  for (std::thread& thread : threads) thread.join();
  return megabytes;
}

}  // namespace

int main(int argc, char** argv) try {
  expect(argc == 3, "usage: test_stress MODEL.lsm CALLS");
  // The pool gets its threads even where there are fewer cores.
  const lissom::Model model = lissom::Model::load(argv[1], {{"threads", "4"}});
  const std::vector<double> megabytes = stress(model, std::stoi(argv[2]));
  for (const double resident : megabytes) std::printf("%.1f MB\n", resident);
  expect(megabytes.back() - megabytes.front() < kMostGrowthInMb, "the process keeps growing");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
