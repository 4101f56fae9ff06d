#include "emit/source/value.h"

#include <bit>
#include <cmath>

namespace lissom::emit::source {
namespace {

using Names = std::vector<std::string>;

int lanes_per_register(DType dtype) { return std::max(1, 4 / size_of(dtype)); }

// One u32 of the lanes, which are at most as many as fit.
std::string pack(Text& text, DType dtype, std::span<const Lane> lanes) {
  bool in_place = true;
  for (size_t i = 0; i < lanes.size(); ++i) {
    in_place = in_place && lanes[i] == Lane{lanes[0].name, static_cast<int>(i)};
  }
  if (in_place) return lanes[0].name;

  // NVRTC would spend two instructions on this step of a transposition.
  if (is_half(dtype) && lanes.size() == 2 && lanes[0].part == lanes[1].part) {
    return text.define("u32", text.helper(lanes[0].part == 0 ? "both_low" : "both_high",
                                          lanes[0].name, lanes[1].name));
  }

  const int bits = 8 * size_of(dtype);
  Names parts;
  for (size_t i = 0; i < lanes.size(); ++i) {
    parts.push_back(str("((u32){} >> {} & {}u) << {}", lanes[i].name,
                        bits * std::max(0, lanes[i].part), (1 << bits) - 1, bits * i));
  }
  return text.define("u32", join(parts, " | "));
}

std::string real_literal(DType dtype, double value) {
  const bool single = dtype == DType::F32;
  if (single) value = static_cast<float>(value);
  if (std::isfinite(value)) return str("({:#}{})", value, single ? "f" : "");
  return single ? str("f32_of_u32({:#x}u)", std::bit_cast<uint32_t>(static_cast<float>(value)))
                : str("f64_of_u64({:#x}ul)", std::bit_cast<uint64_t>(value));
}

Value widen_halves(Text& text, const Value& value) {
  Value result{DType::F32, {}};
  for (const Lane& lane : value.lanes) {
    const std::string function = str("{}_{}", lane.part == 0 ? "low" : "high", value.dtype);
    result.lanes.push_back({text.define("f32", text.helper(function, lane.name))});
  }
  return result;
}

Value narrow_to_halves(Text& text, const Value& value, DType dtype) {
  const int count = static_cast<int>(value.lanes.size());
  Names words;
  for (int i = 0; i < count; i += 2) {
    words.push_back(text.define("u32", text.helper(str("pack_{}", dtype), value.lanes[i].name,
                                                   value.lanes[std::min(i + 1, count - 1)].name)));
  }
  return from_registers({dtype, count}, words);
}

}  // namespace

DType register_type(DType dtype) { return size_of(dtype) < 4 ? DType::U32 : dtype; }

int register_count(kernel::Type type) {
  const int per_register = lanes_per_register(type.dtype);
  return (type.lanes + per_register - 1) / per_register;
}

std::string scalar(Text& text, DType dtype, const Lane& lane) {
  if (lane.part < 0) return lane.name;
  const DType bits = dtype == DType::Bool ? DType::U8 : dtype;
  return text.define(to_string(dtype),
                     str("({})({} >> {})", bits, lane.name, 8 * size_of(dtype) * lane.part));
}

Names to_registers(Text& text, const Value& value) {
  const size_t step = lanes_per_register(value.dtype);
  const std::span<const Lane> lanes = value.lanes;
  Names registers;
  for (size_t i = 0; i < lanes.size(); i += step) {
    registers.push_back(
        step == 1 ? lanes[i].name
                  : pack(text, value.dtype, lanes.subspan(i, std::min(step, lanes.size() - i))));
  }
  return registers;
}

Value from_registers(kernel::Type type, const Names& registers) {
  const int step = lanes_per_register(type.dtype);
  Value value{type.dtype, {}};
  for (int i = 0; i < type.lanes; ++i) {
    value.lanes.push_back({registers[i / step], step == 1 ? -1 : i % step});
  }
  return value;
}

Value constant(const kernel::ExprNode& node) {
  const DType dtype = node.type.dtype;
  if (is_half(dtype)) {
    const auto real = static_cast<float>(node.real);
    const uint32_t bits = dtype == DType::F16 ? float_to_f16(real) : float_to_bf16(real);
    return from_registers(node.type,
                          Names(register_count(node.type), str("{:#x}u", bits << 16 | bits)));
  }
  const std::string literal = is_float(dtype)
                                  ? real_literal(dtype, node.real)
                                  : str("(({}){}ul)", dtype, static_cast<uint64_t>(node.integer));
  return {dtype, std::vector<Lane>(node.type.lanes, {literal})};
}

Value cast(Text& text, const Value& value, DType dtype) {
  if (value.dtype == dtype) return value;
  if (is_half(value.dtype)) return cast(text, widen_halves(text, value), dtype);
  if (is_half(dtype)) return narrow_to_halves(text, cast(text, value, DType::F32), dtype);
  // A negative float wraps around in a narrow unsigned type, as it does on CPUs.
  const char* through =
      is_float(value.dtype) && is_integer(dtype) && size_of(dtype) < 4 ? "(i32)" : "";
  Value result{dtype, {}};
  for (const Lane& lane : value.lanes) {
    const std::string from = scalar(text, value.dtype, lane);
    result.lanes.push_back({text.define(to_string(dtype), str("({}){}{}", dtype, through, from))});
  }
  return result;
}

Value bitcast(Text& text, const Value& value, kernel::Type type) {
  const DType from = register_type(value.dtype);
  const DType to = register_type(type.dtype);
  Names words;
  for (const std::string& name : to_registers(text, value)) {
    const std::string bits =
        is_float(from) ? str("u{}_of_{}({})", 8 * size_of(from), from, name) : name;
    words.push_back(text.define("u32", str("(u32){}", bits)));
    if (size_of(from) == 8) words.push_back(text.define("u32", str("(u32)({} >> 32)", bits)));
  }
  Names registers;
  for (size_t i = 0; i < words.size(); i += size_of(to) / 4) {
    const std::string bits =
        size_of(to) == 8 ? str("(u64){} << 32 | {}", words[i + 1], words[i]) : words[i];
    registers.push_back(text.define(
        to_string(to), is_float(to) ? str("{}_of_u{}({})", to, 8 * size_of(to), bits) : bits));
  }
  return from_registers(type, registers);
}

}  // namespace lissom::emit::source
