#include "emit/opencl/prelude.h"

#include <map>

#include "base/error.h"

namespace lissom::emit::opencl {
namespace {

constexpr std::string_view kBasics = R"(#ifndef f32_of_u32
typedef char i8; typedef uchar u8; typedef short i16; typedef ushort u16;
typedef int i32; typedef uint u32; typedef long i64; typedef ulong u64; typedef float f32;
#define f32_of_u32 as_float
#define u32_of_f32 as_uint
#endif
)";

constexpr std::string_view kDoubles = R"(#ifndef cl_khr_fp64
#error "the model computes in f64, which this device does not have"
#endif
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define f64 double
#define f64_of_u64 as_double
#define u64_of_f64 as_ulong
)";

// A texel is four words, of which a narrow one uses the low bits. `type` is what a buffer holds
// them as, and `number` is the texel's position there. Reading outside a texture is harmless.
constexpr std::string_view kReadTexel = R"(#define read_image(image, x, y, layer) \
  read_imageui(image, nearest, (int4)(x, y, layer, 0))
#ifdef SPILLS
#define read_texel(image, type, x, y, layer, number) (image##_at < 0 ? read_image(image, x, y, layer) \
  : convert_uint4(((__global const type*)(image##_buffer + image##_at))[number]))
#else
#define read_texel(image, type, x, y, layer, number) read_image(image, x, y, layer)
#endif
)";

constexpr std::string_view kWriteTexel = R"(#define write_image(image, x, y, layer, texel) \
  write_imageui(image, (int4)(x, y, layer, 0), texel)
#ifdef SPILLS
#define write_texel(image, type, x, y, layer, number, texel) if (image##_at < 0) write_image(image, x, y, layer, texel); \
  else ((__global type*)(image##_buffer + image##_at))[number] = convert_##type(texel)
#else
#define write_texel(image, type, x, y, layer, number, texel) write_image(image, x, y, layer, texel)
#endif
)";

class Definitions {
 public:
  Definitions() {
    add_halves();
    for (const std::string type : {"f32", "f64"}) add_mathematics(type);
    add_function("f32", "reciprocal_f32", "f32 x", "return 1 / x;");
    add_alias("approximate_sqrt_f32", "sqrt");
    all_["read_texel"] = kReadTexel;
    all_["write_texel"] = kWriteTexel;
  }

  const std::string& of(const std::string& name) const {
    ensure(all_.contains(name), "OpenCL has no helper {}", name);
    return all_.at(name);
  }

 private:
  void add_alias(const std::string& name, std::string_view builtin) {
    all_[name] = str("#define {} {}\n", name, builtin);
  }

  void add_function(std::string_view result, const std::string& name, std::string_view parameters,
                    std::string_view body) {
    all_[name] = str("#ifndef {0}\n#define {0} {0}\nstatic inline {1} {0}({2}) {{ {3} }}\n#endif\n",
                     name, result, parameters, body);
  }

  // Every device can convert halves, even one that cannot compute with them.
  void add_halves() {
    add_function("f32", "low_f16", "u32 x",
                 "u16 bits = x; return vload_half(0, (const half*)&bits);");
    add_function("f32", "high_f16", "u32 x",
                 "u16 bits = x >> 16; return vload_half(0, (const half*)&bits);");
    add_function("u32", "pack_f16", "f32 low, f32 high",
                 "u16 a, b; vstore_half_rte(low, 0, (half*)&a); vstore_half_rte(high, 0, "
                 "(half*)&b); return a | (u32)b << 16;");
    add_function("u32", "both_low", "u32 x, u32 y", "return (x & 0xffffu) | y << 16;");
    add_function("u32", "both_high", "u32 x, u32 y", "return x >> 16 | (y & 0xffff0000u);");
    add_function("f32", "low_bf16", "u32 x", "return as_float(x << 16);");
    add_function("f32", "high_bf16", "u32 x", "return as_float(x & 0xffff0000u);");
    add_function("u32", "pack_bf16", "f32 low, f32 high",
                 "float2 x = (float2)(low, high); uint2 bits = as_uint2(x); "
                 "bits = (x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16; "
                 "return bits.x | bits.y << 16;");
  }

  void add_mathematics(const std::string& type) {
    const std::string pair = str("{0} x, {0} y", type);
    add_function(type, "min_" + type, pair, "return x < y || x != x ? x : y;");
    add_function(type, "max_" + type, pair, "return x > y || x != x ? x : y;");
    add_function(type, "sigmoid_" + type, type + " x", "return 1 / (1 + exp(-x));");
    add_alias("abs_" + type, "fabs");
    add_alias("round_" + type, "rint");
    add_alias("rem_" + type, "fmod");
    for (const char* name : {"floor", "ceil", "sqrt", "rsqrt", "exp",   "exp2",  "log",  "sin",
                             "cos",   "tanh", "erf",  "pow",   "log1p", "expm1", "tan",  "asin",
                             "acos",  "atan", "sinh", "cosh",  "asinh", "acosh", "atanh"}) {
      add_alias(str("{}_{}", name, type), name);
    }
  }

  std::map<std::string, std::string> all_;
};

}  // namespace

std::string prelude(const std::set<std::string, std::less<>>& helpers, bool has_doubles) {
  static const Definitions definitions;
  std::string text(kBasics);
  if (has_doubles) text += kDoubles;
  for (const std::string& name : helpers) text += definitions.of(name);
  return text;
}

}  // namespace lissom::emit::opencl
