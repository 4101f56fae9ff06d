// What a process that loads and unloads the plugin again and again is left with.
#include <unistd.h>

#include <tuple>

#include "support.h"

// Its header comes with each compiler, and clang-tidy's package has none.
extern "C" int __lsan_do_recoverable_leak_check();  // NOLINT(*-reserved-identifier,*-naming)

namespace lissom::ort {
namespace {

using Leaks = PluginTest;

[[noreturn]] void drop_statuses_and_check() {
  for (int i = 0; i < 10; ++i) std::ignore = Ort::GetApi().CreateStatus(ORT_FAIL, "dropped");
  _exit(__lsan_do_recoverable_leak_check() != 0 ? 0 : 1);
}

TEST_F(Leaks, TheCheckSeesIntoOnnxRuntime) {
  EXPECT_EXIT(drop_statuses_and_check(), testing::ExitedWithCode(0), "detected memory leaks");
}

TEST_F(Leaks, NoneIn200CyclesOfRegisteringAndRunning) {
  const int on_the_gpu = fake_cuda::live_objects();
  for (int cycle = 0; cycle < 200 && !HasFailure(); ++cycle) {
    use_everything(LISSOM_PLUGIN);
    // Statuses are made, and must be released, only when something fails.
    const Registration registration;
    EXPECT_THAT(failure_of([] { open_session(model_to_compile(), "cuda:0", {{"colour", "red"}}); }),
                HasSubstr("colour"));
  }
  EXPECT_EQ(fake_cuda::live_objects(), on_the_gpu);
  EXPECT_EQ(__lsan_do_recoverable_leak_check(), 0);
}

}  // namespace
}  // namespace lissom::ort
