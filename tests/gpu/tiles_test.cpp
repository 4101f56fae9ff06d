// Hand-written kernels with tile operations, TMA and tensor memory, against graphs that mean the
// same.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/str.h"
#include "gpu/harness.h"
#include "interpret/interpret.h"
#include "text/text.h"

namespace lissom::gpu_test {
namespace {

using testing::HasSubstr;

void expect_same(const Subject& subject, std::string_view reference,
                 const std::vector<Tensor>& inputs, double tolerance) {
  subject.expect(inputs, interpret::run(text::parse(reference), inputs), tolerance);
}

// A B' in f16.
void check_product(const Subject& subject, int64_t m, int64_t n, int64_t k) {
  constexpr std::string_view kProduct = R"(graph main(%a: f16[m, k], %b: f16[n, k]) {
    %t = transpose(%b) perm=[1, 0]
    %c = matmul(%a, %t)
    return %c
  })";
  expect_same(subject, kProduct,
              {random_tensor(DType::F16, {m, k}), random_tensor(DType::F16, {n, k})}, 1e-3);
}

Subject example(const std::string& name, const std::string& target) {
  return Subject(text::load(std::filesystem::path(LISSOM_KERNEL_EXAMPLES) / name), {target});
}

TEST(Examples, HopperGemm) {
  const Subject subject = example("hopper_gemm.lir", "sm_90");
  check_product(subject, 129, 7, 264);  // More steps than stages.
  check_product(subject, 3, 258, 8);
  check_product(subject, 1, 2, 0);
}

TEST(Examples, HopperMulticast) {
  check_product(example("hopper_multicast.lir", "sm_90"), 131, 136, 200);
}

TEST(Examples, BlackwellGemm) {
  const Subject subject = example("blackwell_gemm.lir", "sm_100");
  check_product(subject, 129, 7, 264);
  check_product(subject, 3, 264, 8);
}

struct Choice {
  std::string target;
  int terms;
  std::string layout;
  int first_thread;
  int threads;
  std::string instruction;
};

TEST(Tiles, GemmPicksByLayoutThreadsAndTarget) {
  for (const auto& [target, terms, layout, first, threads, instruction] : std::vector<Choice>{
           {"sm_90", 64, "swizzle=128", 0, 128, "@warpgroup_mma"},
           {"sm_90", 32, "swizzle=64", 128, 128, "@warpgroup_mma"},
           {"sm_90", 16, "swizzle=32", 0, 256, "@warpgroup_mma"},
           {"sm_90", 64, "swizzle=128", 32, 128, "@mma"},
           {"sm_80", 32, "swizzle=64", 0, 64, "@mma"},
           {"sm_90", 48, "align=16", 0, 128, "@mma"},
           {"sm_90", 12, "align=16", 0, 128, "fma("},
       }) {
    const Subject subject(str(R"(graph main(%a: f16[m, k], %b: f16[n, k]) {{
      %c = call_kernel(%a, %b) kernel="product"
      return %c
    }}
    kernel product[m, n, k](input a: f16[m, k] align=16, input b: f16[n, k] align=16,
                            output c: f16[m, n] align=16) {{
      grid top < (m + 127)//128, left < (n + 23)//24
      thread t < {2} + {3}
      shared a_tile: f16[128, {0}] {1}
      shared b_tile: f16[24, {0}] {1}
      if t >= {2} {{
        fragment sums: f32[128, 24]
        for step < (k + {0} - 1)//{0} {{
          @copy<128, {0}>(&a_tile[0, 0], &a[128*top, {0}*step])
          @copy<24, {0}>(&b_tile[0, 0], &b[24*left, {0}*step])
          @named_barrier<{3}>(i32(1))
          @gemm<128, 24, {0}>(&sums[0, 0], &a_tile[0, 0], &b_tile[0, 0], size<bool>(step > 0))
          @named_barrier<{3}>(i32(1))
        }}
        @copy<128, 24>(&c[128*top, 24*left], &sums[0, 0])
      }}
    }})",
                              terms, layout, first, threads),
                          {target});
    SCOPED_TRACE(str("{} {} with {} threads from {}", target, layout, threads, first));
    EXPECT_THAT(text::print(subject.scheduled()), HasSubstr(instruction));
    check_product(subject, 129, 24, 72);
    check_product(subject, 5, 25, 67);  // No vector is aligned.
  }
}

TEST(Tiles, ReduceAndBlocksMakeASoftmax) {
  constexpr std::string_view kSoftmax = R"(graph main(%x: f32[n, 40]) {
    %powers = exp(%x)
    %total = reduce(%powers) reducer=sum axes=[1]
    %totals = broadcast(%total) shape=[n, 40]
    %y = div(%powers, %totals)
    return %y
  })";
  for (const auto& [scope, threads] : {std::pair{"fragment", 64}, {"shared", 96}, {"shared", 7}}) {
    const Subject subject(str(R"(graph main(%x: f32[n, 40]) {{
      %y = call_kernel(%x) kernel="softmax"
      return %y
    }}
    kernel softmax[n](input x: f32[n, 40] align=16, output y: f32[n, 40] align=16) {{
      grid top < (n + 63)//64
      thread t < {1}
      {0} rows: f32[64, 40] align=16
      shared largest: f32[64]
      shared total: f32[64]
      @copy<64, 40>(&rows[0, 0], &x[64*top, 0])
      @barrier()
      @reduce<max, 64, 40>(&largest[0], &rows[0, 0])
      @barrier()
      block i < 64, j < 40 {{ rows[i, j] = exp(sub(rows[i, j], largest[i])) }}
      @barrier()
      @reduce<sum, 64, 40>(&total[0], &rows[0, 0])
      @barrier()
      block i < 64, j < 40 {{ y[64*top + i, j; if=64*top + i < n] = div(rows[i, j], total[i]) }}
    }})",
                              scope, threads));
    expect_same(subject, kSoftmax, {random_tensor(DType::F32, {67, 40}, 3)}, 1e-6);
  }
}

// Loads see what TMA wrote, in each swizzle, with zeros before the array as well as after it.
TEST(Tiles, TmaAndLoadsAgreeOnTheLayout) {
  for (const int columns : {8, 16, 32}) {
    const Subject subject(str(R"(graph main(%x: f32[2, n, {0}]) {{
      %y = call_kernel(%x) kernel="shift"
      return %y
    }}
    kernel shift[n](input x: f32[2, n, {0}] align=16, output y: f32[2, 264, {0}]) {{
      grid plane < 2
      thread t < 64
      shared tile: f32[264, {0}] swizzle={1}
      shared landed: u64[]
      if t == 0 {{
        @mbarrier_init<1>(&landed[])
        @mbarrier_fence()
      }}
      @barrier()
      @copy<264, {0}>(&tile[0, 0], &x[plane, -3, 0], &landed[])
      @mbarrier_wait(&landed[], i32(0))
      block i < 264, j < {0} {{ y[plane, i, j] = tile[i, j] }}
    }})",
                              columns, 4 * columns));
    const std::string padded = str(R"(graph main(%x: f32[2, n, {}]) {{
      %zero = f32[] {{0}}
      %y = pad(%x, %zero) before=[0, 3, 0] after=[0, 261 - n, 0]
      return %y
    }})",
                                   columns);
    for (const int64_t rows : {0, 259}) {
      expect_same(subject, padded, {random_tensor(DType::F32, {2, rows, columns})}, 0);
    }
  }
}

}  // namespace
}  // namespace lissom::gpu_test
