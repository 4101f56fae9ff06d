// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lissom {

// The numbers are stored in .lsm files: add at the end.
enum class DType : uint8_t { Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 };

std::string_view to_string(DType type);  // "bool", "i8", "bf16", ...
std::optional<DType> parse_dtype(std::string_view name);

int size_of(DType type);  // In bytes; a bool takes one, and holds 0 or 1.
bool is_float(DType type);
bool is_half(DType type);     // f16 or bf16.
bool is_integer(DType type);  // Not bool.
bool is_signed(DType type);   // Floats are.

// The type that arithmetic on `type` is done in: f32 for the half types, else `type` itself.
DType compute_type(DType type);

// Bit patterns of the half types. Narrowing rounds to the nearest, ties to even.
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);

}  // namespace lissom
