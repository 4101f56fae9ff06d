// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lissom {

// The numbers are stored in .lsm files: add at the end.
enum class DType : uint8_t {
  // clang-format off
  Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64,
  // The coded types, whose elements kernels only move. A narrow number has a byte to itself, in
  // which it takes the low bits. A string is its number in a table that the run keeps.
  F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0, F6E2M3, F6E3M2, F4E2M1, I4, U4, I2, U2, String,
  // clang-format on
};

std::string_view to_string(DType type);  // "bool", "i8", "bf16", ...
std::optional<DType> parse_dtype(std::string_view name);

int size_of(DType type);  // In bytes; a bool takes one, and holds 0 or 1.
bool is_float(DType type);
bool is_half(DType type);     // f16 or bf16.
bool is_integer(DType type);  // Not bool.
bool is_byte(DType type);     // i8 or u8.
bool is_signed(DType type);   // Floats are.

bool is_coded(DType type);  // Then none of the above holds.

// The integer type that kernels see in place of a coded one, else `type` itself.
DType storage_type(DType type);
// The type that kernels work on `type` in: f32 for the half types, else its storage type.
DType compute_type(DType type);

// Bit patterns of the half types. Narrowing rounds to the nearest, ties to even.
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);

}  // namespace lissom
