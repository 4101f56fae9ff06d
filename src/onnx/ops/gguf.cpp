#include "onnx/ops/gguf.h"

#include <algorithm>
#include <cmath>

#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "onnx/ops/quantized.h"

namespace lissom::onnx {
namespace {

// Reads the fields of all blocks at once. Each is a matrix with a row for each block, and integers
// are i32.
class Blocks {
 public:
  Blocks(Context& cx, Value rows) : cx_(cx), rows_(rows) {}

  Formula bytes(int first, int count) const { return raw(first, count).to(DType::I32); }
  Formula signed_bytes(int first, int count) const {
    return bitcast(cx_, raw(first, count), DType::I8).to(DType::I32);
  }
  Formula half(int at) const {
    return bitcast(cx_, word(at).to(DType::U16), DType::F16).to(DType::F32);
  }
  Formula single(int at) const {
    return bitcast(cx_, word(at)(Fn::Or, word(at + 2)(Fn::ShiftLeft, 16)), DType::F32);
  }
  Formula small_floats(Formula codes, DType dtype) const {
    return decoded(cx_, bitcast(cx_, codes.to(DType::U8), dtype));
  }

  // Each run of `run` bytes gives the lowest `bits` of all its bytes, then the next, and so on.
  Formula planes(int first, int count, int bits, int run) const {
    const Formula shifts = positions(cx_, 8 / bits, 2, 4).to(DType::I32) * bits;
    return joined(runs(first, count, run)(Fn::ShiftRight, shifts)(Fn::And, (1 << bits) - 1));
  }

  // The same for the first `digits` of each byte as a ternary fraction.
  Formula trits(int first, int count, int digits) const {
    const Formula powers = look_up({1, 3, 9, 27, 81}, positions(cx_, digits, 2, 4));
    return joined(((runs(first, count, count) * powers)(Fn::And, 255) * 3)(Fn::ShiftRight, 8));
  }

  Formula look_up(const Integers& values, Value indices) const {
    const Tensor table = integer_vector(DType::I32, values);
    return cx_(graph::Gather{0}, {cx_(graph::Constant{table}), indices});
  }

  Formula concat(std::vector<Value> fields) const {
    return cx_(graph::Concat{1}, std::move(fields));
  }

  // Each element of `coarse` serves as many neighbours of `fine` as the others.
  Formula spread(Formula coarse, Value fine) const {
    const Dim& count = fine.shape()[1];
    return repeat_each(cx_, coarse, 1, count.value() / coarse.shape()[1].value(), count);
  }
  Formula times(Formula scales, Formula codes) const {
    return spread(scales, codes) * codes.to(DType::F32);
  }

 private:
  Formula raw(int first, int count) const { return cx_(slice(cx_.build, rows_, 1, first, count)); }
  Formula word(int at) const { return bytes(at, 1) + bytes(at + 1, 1) * 256; }
  Formula runs(int first, int count, int run) const {
    return cx_(reshape(cx_.build, bytes(first, count), {rows_.shape()[0], count / run, 1, run}));
  }
  Formula joined(Value x) const {
    const Shape& shape = x.shape();
    return cx_(reshape(cx_.build, x, {shape[0], shape[1] * shape[2] * shape[3]}));
  }

  Context& cx_;
  Value rows_;
};

Formula five_bits(const Blocks& b, int first) {
  return b.planes(first + 4, 16, 4, 16) + b.planes(first, 4, 1, 1) * 16;
}

Formula nonlinear(const Blocks& b, Value codes) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                   codes);
}

Formula q2_k(const Blocks& b) {
  const Formula codes = b.planes(16, 64, 2, 32);
  const Formula scales = b.times(b.half(80), b.bytes(0, 16)(Fn::And, 15));
  const Formula minima = b.times(b.half(82), b.bytes(0, 16)(Fn::ShiftRight, 4));
  return b.times(scales, codes) - b.spread(minima, codes);
}

Formula q3_k(const Blocks& b) {
  const Formula scales = b.planes(96, 8, 4, 8) + b.planes(104, 4, 2, 4) * 16 - 32;
  const Formula codes = b.planes(32, 64, 2, 32) + b.planes(0, 32, 1, 32) * 4 - 4;
  return b.times(b.times(b.half(108), scales), codes);
}

// Eight scales and eight minima of six bits share twelve bytes.
Formula with_six_bit_scales(const Blocks& b, Formula codes) {
  const auto field = [&](int which) {
    const Formula own = b.bytes(4 + 4 * which, 4);
    const Formula low = b.bytes(12, 4)(Fn::ShiftRight, 4 * which)(Fn::And, 15);
    return b.times(b.half(2 * which),
                   b.concat({own(Fn::And, 63), low + own(Fn::ShiftRight, 6) * 16}));
  };
  return b.times(field(0), codes) - b.spread(field(1), codes);
}

Formula q5_k(const Blocks& b) {
  return with_six_bit_scales(b, b.planes(48, 128, 4, 32) + b.planes(16, 32, 1, 32) * 16);
}

Formula q6_k(const Blocks& b) {
  const Formula codes = b.planes(0, 128, 4, 64) + b.planes(128, 64, 2, 32) * 16 - 32;
  return b.times(b.times(b.half(208), b.signed_bytes(192, 16)), codes);
}

Formula iq4_xs(const Blocks& b) {
  const Formula scales = b.planes(4, 4, 4, 1) + b.planes(2, 2, 2, 1) * 16 - 32;
  return b.times(b.times(b.half(0), scales), nonlinear(b, b.planes(8, 128, 4, 16)));
}

Formula tq1_0(const Blocks& b) {
  return b.times(b.half(52),
                 b.concat({b.trits(0, 32, 5), b.trits(32, 16, 5), b.trits(48, 4, 4)}) - 1);
}

// Twice the values of f4e2m1, so its scales are halved.
Formula doubled_fp4(const Blocks& b, Value codes) {
  return b.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Formula mxfp4(const Blocks& b) {
  const Formula exponent = b.bytes(0, 1);
  const Formula scale =
      b.small_floats(exponent - 1, DType::F8E8M0).where(exponent > 0, std::ldexp(1, -128));
  return b.times(scale, doubled_fp4(b, b.planes(1, 16, 4, 16)));
}

// Its scales have no sign, and the code of NaN means zero. With the unused bit set, that code is
// the next number.
Formula nvfp4(const Blocks& b) {
  const Formula codes = b.bytes(0, 4);
  const Formula magnitudes = codes(Fn::And, 127);
  const Formula scales = b.small_floats(magnitudes, DType::F8E4M3FN).where(magnitudes < 127, 480);
  return b.times(scales.like(0).where(codes(Fn::Equal, 127), scales * 0.5),
                 doubled_fp4(b, b.planes(4, 32, 4, 8)));
}

struct Format {
  std::string_view name;
  int elements;
  int bytes;
  Formula (*decode)(const Blocks& b);
};

using B = const Blocks&;

const std::vector<Format> kFormats = {
    {"gguf:q1_0", 128, 18, [](B b) { return b.times(b.half(0), b.planes(2, 16, 1, 1) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](B b) { return b.times(b.half(0), b.planes(2, 16, 2, 1) - 1); }},
    {"gguf:q4_0", 32, 18, [](B b) { return b.times(b.half(0), b.planes(2, 16, 4, 16) - 8); }},
    {"gguf:q4_1", 32, 20,
     [](B b) { return b.times(b.half(0), b.planes(4, 16, 4, 16)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](B b) { return b.times(b.half(0), five_bits(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b) { return b.times(b.half(0), five_bits(b, 4)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](B b) { return b.times(b.half(0), b.signed_bytes(2, 32)); }},
    {"gguf:q8_1", 32, 36, [](B b) { return b.times(b.half(0), b.signed_bytes(4, 32)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](B b) { return with_six_bit_scales(b, b.planes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](B b) { return b.times(b.single(0), b.signed_bytes(4, 256)); }},
    {"gguf:iq4_nl", 32, 18,
     [](B b) { return b.times(b.half(0), nonlinear(b, b.planes(2, 16, 4, 16))); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](B b) { return b.times(b.half(64), b.planes(0, 64, 2, 32) - 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

const Format& find_format(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Format& format : kFormats) {
    if (format.name == name) return format;
    names.push_back(format.name);
  }
  fail("format=\"{}\" is not supported; it may be {}", name, join(names));
}

}  // namespace

Formula decode_gguf(Context& cx, Value bytes, std::string_view format, const Shape& shape) {
  const auto& [name, elements, size, decode] = find_format(format);
  const auto is_negative = [](const Dim& count) { return count.value() < 0; };
  if (shape.empty() || std::ranges::any_of(shape, is_negative) || shape.back() % elements != 0) {
    fail("rows of the shape {} are not whole blocks of {}", shape, elements);
  }
  const Dim blocks = product(shape) / elements;
  cx.build.require(equal(bytes.shape()[0], blocks * size), "{} blocks take {} bytes, got {}",
                   {blocks, blocks * size, bytes.shape()[0]});
  return cx(reshape(cx.build, decode(Blocks(cx, reshape(cx.build, bytes, {blocks, size}))), shape));
}

}  // namespace lissom::onnx
