// lissom.hpp, as an application uses it. The argument is decoder.lir.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <lissom/lissom.hpp>

namespace {

using Numbers = std::vector<float>;

void expect(bool condition, const char* what) {
  if (!condition) throw lissom::Failure(what);
}

// One row of tokens.
Numbers step(lissom::Context& context, Numbers tokens, const lissom::RunArgs& args) {
  std::array<int64_t, 2> shape = {1, static_cast<int64_t>(tokens.size())};
  const lissom::Value input(
      DLTensor{tokens.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0});
  const std::vector<lissom::Value> results = context.run({{"new", input.get()}}, args);
  expect(results.size() == 1, "a run with a state gives no caches");
  const DLTensor& totals = results[0].tensor();
  const auto* first = static_cast<const float*>(totals.data);
  return {first, first + totals.shape[1]};
}

// Each run is stopped at a later question than the one before, until one has no more.
void test_stopping(lissom::Context& context, lissom::State& state) {
  for (int patience = 0;; ++patience) {
    int left = patience;
    try {
      const Numbers totals =
          step(context, {3}, {.state = &state, .should_stop = [&] { return left-- == 0; }});
      return expect(patience > 2 && totals == Numbers{9}, "the run after those that were stopped");
    } catch (const lissom::Failure& failure) {
      expect(left < 0 && state.length() == 2, failure.what());
    }
  }
}

void test(const std::string& path) {
  const lissom::Model model = lissom::Model::compile(path, {{"threads", "1"}});
  expect(model.device().device_type == kDLCPU && model.target().starts_with("x86-64"), "place");
  lissom::Context context(model);
  lissom::State state(model, 2);
  expect(step(context, {1, 2}, {.state = &state}) == Numbers{4, 5}, "a prompt");
  lissom::State fork = state.fork();
  test_stopping(context, state);
  expect(state.length() == 3 && state.capacity() == 4, "the state grows");
  expect(step(context, {4, 5}, {.state = &fork, .last_token_only = true}) == Numbers{17}, "a fork");
  fork.truncate(1);
  expect(step(context, {2}, {.state = &fork}) == Numbers{5}, "after truncate");
  fork.reset();
  expect(fork.length() == 0 && context.statistics().runs == 4, "statistics");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    expect(argc == 2, "one argument");
    test(argv[1]);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}
