#include "emit/cuda/prelude.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "base/error.h"

namespace lissom::emit::cuda {
namespace {

constexpr std::string_view kBasics = R"(typedef signed char i8; typedef unsigned char u8;
typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned u32;
typedef long long i64; typedef unsigned long long u64;
typedef float f32; typedef double f64;
struct __align__(64) TensorMap { u64 opaque[16]; };
#define f32_of_u32 __uint_as_float
#define u32_of_f32 __float_as_uint
#define f64_of_u64 __longlong_as_double
#define u64_of_f64 (u64)__double_as_longlong
)";

struct Helper {
  std::string name;
  std::string definition;
};

Helper alias(const std::string& name, std::string_view builtin) {
  return {name, str("#define {} {}\n", name, builtin)};
}

Helper function(std::string_view result, const std::string& name, std::string_view parameters,
                std::string_view body) {
  return {name, str("static __device__ __forceinline__ {} {}({}) {{ {} }}\n", result, name,
                    parameters, body)};
}

Helper unary(const std::string& name, std::string_view instruction) {
  return function("f32", name, "f32 x",
                  str(R"(asm("{} %0, %0;" : "+f"(x)); return x;)", instruction));
}

Helper binary(const std::string& name, std::string_view instruction) {
  return function("f32", name, "f32 x, f32 y",
                  str(R"(asm("{} %0, %0, %1;" : "+f"(x) : "f"(y)); return x;)", instruction));
}

Helper unpack_f16(const std::string& part) {
  return function("f32", part + "_f16", "u32 x",
                  str(R"(f32 y; asm("{{.reg .f16 low, high; mov.b32 {{low, high}}, %1; )"
                      R"(cvt.f32.f16 %0, {};}}" : "=f"(y) : "r"(x)); return y;)",
                      part));
}

Helper pack(const std::string& half) {
  return function(
      "u32", "pack_" + half, "f32 low, f32 high",
      str(R"(u32 y; asm("cvt.rn.{}x2.f32 %0, %2, %1;" : "=r"(y) : "f"(low), "f"(high)); )"
          "return y;",
          half));
}

// A helper comes after those that it calls.
std::vector<Helper> make_helpers() {
  std::vector<Helper> helpers = {
      unpack_f16("low"),
      unpack_f16("high"),
      function("f32", "low_bf16", "u32 x", "return f32_of_u32(x << 16);"),
      function("f32", "high_bf16", "u32 x", "return f32_of_u32(x & 0xffff0000u);"),
      function("u32", "both_low", "u32 x, u32 y", "return __byte_perm(x, y, 0x5410);"),
      function("u32", "both_high", "u32 x, u32 y", "return __byte_perm(x, y, 0x7632);"),
      pack("f16"),
      pack("bf16"),
      function(
          "f32", "round_to_tf32", "f32 x",
          R"(u32 y; asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)); return f32_of_u32(y);)"),
      binary("min_f32", "min.NaN.f32"),
      binary("max_f32", "max.NaN.f32"),
      unary("reciprocal_f32", "rcp.approx.ftz.f32"),
      unary("approximate_sqrt_f32", "sqrt.approx.f32"),
      unary("rsqrt_f32", "rsqrt.approx.f32"),
      unary("exp2_f32", "ex2.approx.ftz.f32"),
      function("f32", "exp_f32", "f32 x", "return exp2_f32(x * 1.44269504f);"),
      function("f32", "sigmoid_f32", "f32 x", "return reciprocal_f32(1 + exp_f32(-x));"),
      // Near zero the quotient cancels, so the Taylor series takes over.
      function("f32", "tanh_f32", "f32 x",
               "f32 s = x * x, far = 1 - 2 * reciprocal_f32(1 + exp2_f32(x * 2.88539008f)); "
               "f32 near = x + x * s * (-1 / 3.f + s * (2 / 15.f + s * (-17 / 315.f + s * (62 / "
               "2835.f)))); "
               "return s < 0.09f ? near : far;"),
      // The polynomial fits log2(erfc(|x|)) and falls without end. The absolute error is 1e-6.
      function(
          "f32", "erf_f32", "f32 x",
          "f32 a = fabsf(x); return copysignf(1 - exp2_f32(a * (-1.62788901f + a * (-0.918509362f "
          "+ a * (-0.148665636f + a * (0.0295900487f + a * -0.0029441597f))))), x);"),
      function("f64", "min_f64", "f64 x, f64 y", "return x < y || x != x ? x : y;"),
      function("f64", "max_f64", "f64 x, f64 y", "return x > y || x != x ? x : y;"),
      function("f64", "sigmoid_f64", "f64 x", "return 1 / (1 + exp(-x));"),
  };
  for (const std::string name : {"rsqrt", "exp", "exp2", "tanh", "erf"}) {
    helpers.push_back(alias(name + "_f64", name));
  }
  std::vector<std::pair<std::string, std::string>> library = {
      {"abs", "fabs"}, {"round", "rint"}, {"rem", "fmod"}};
  for (const char* name :
       {"floor", "ceil", "sqrt", "log", "sin", "cos", "pow", "log1p", "expm1", "tan", "asin",
        "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"}) {
    library.emplace_back(name, name);
  }
  for (const auto& [name, builtin] : library) {
    helpers.push_back(alias(name + "_f32", builtin + "f"));
    helpers.push_back(alias(name + "_f64", builtin));
  }
  return helpers;
}

}  // namespace

std::string prelude(const std::set<std::string, std::less<>>& helpers) {
  static const std::vector<Helper> all = make_helpers();
  for (const std::string& name : helpers) {
    ensure(std::ranges::count(all, name, &Helper::name) == 1, "CUDA has no helper {}", name);
  }
  std::string definitions;
  for (const Helper& helper : std::views::reverse(all)) {
    if (helpers.contains(helper.name) || definitions.find(helper.name + "(") != std::string::npos) {
      definitions.insert(0, helper.definition);
    }
  }
  return std::string(kBasics) + definitions;
}

}  // namespace lissom::emit::cuda
