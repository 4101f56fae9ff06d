#include "base/dtype.h"

#include <array>
#include <bit>
#include <cmath>

namespace lissom {
namespace {

struct Facts {
  std::string_view name;
  int bytes;
  char kind;  // 'b'ool, 'i'nteger, 'u'nsigned, 'f'loat or 'c'oded.
};

constexpr std::array<Facts, 26> kFacts = {{
    {"bool", 1, 'b'},       {"i8", 1, 'i'},       {"u8", 1, 'u'},         {"i16", 2, 'i'},
    {"u16", 2, 'u'},        {"i32", 4, 'i'},      {"u32", 4, 'u'},        {"i64", 8, 'i'},
    {"u64", 8, 'u'},        {"f16", 2, 'f'},      {"bf16", 2, 'f'},       {"f32", 4, 'f'},
    {"f64", 8, 'f'},        {"f8e4m3fn", 1, 'c'}, {"f8e4m3fnuz", 1, 'c'}, {"f8e5m2", 1, 'c'},
    {"f8e5m2fnuz", 1, 'c'}, {"f8e8m0", 1, 'c'},   {"f6e2m3", 1, 'c'},     {"f6e3m2", 1, 'c'},
    {"f4e2m1", 1, 'c'},     {"i4", 1, 'c'},       {"u4", 1, 'c'},         {"i2", 1, 'c'},
    {"u2", 1, 'c'},         {"string", 8, 'c'},
}};

const Facts& facts(DType type) { return kFacts.at(static_cast<size_t>(type)); }

}  // namespace

std::string_view to_string(DType type) { return facts(type).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kFacts.size(); ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int size_of(DType type) { return facts(type).bytes; }
bool is_float(DType type) { return facts(type).kind == 'f'; }
bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
bool is_integer(DType type) { return facts(type).kind == 'i' || facts(type).kind == 'u'; }
bool is_byte(DType type) { return type == DType::I8 || type == DType::U8; }
bool is_signed(DType type) { return facts(type).kind == 'i' || is_float(type); }
bool is_coded(DType type) { return facts(type).kind == 'c'; }

DType storage_type(DType type) {
  if (!is_coded(type)) return type;
  return type == DType::String ? DType::I64 : DType::U8;
}

DType compute_type(DType type) { return is_half(type) ? DType::F32 : storage_type(type); }

float f16_to_float(uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); }
uint16_t float_to_f16(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return static_cast<uint16_t>(bits >> 16 | 0x40);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

}  // namespace lissom
