// Our element types and devices as DLPack spells them.
#pragma once

#include <lissom/lissom.h>

#include <array>

#include "base/device_kind.h"
#include "base/dtype.h"
#include "base/error.h"

namespace lissom::capi {

struct TypeCode {
  DType type;
  uint8_t code;
  uint8_t bits;
};

// The commonest come first.
inline constexpr std::array<TypeCode, 26> kTypeCodes = {{
    {DType::F32, kDLFloat, 32},
    {DType::I64, kDLInt, 64},
    {DType::F16, kDLFloat, 16},
    {DType::I32, kDLInt, 32},
    {DType::Bool, kDLBool, 8},
    {DType::BF16, kDLBfloat, 16},
    {DType::F64, kDLFloat, 64},
    {DType::U8, kDLUInt, 8},
    {DType::I8, kDLInt, 8},
    {DType::I16, kDLInt, 16},
    {DType::U16, kDLUInt, 16},
    {DType::U32, kDLUInt, 32},
    {DType::U64, kDLUInt, 64},
    {DType::F8E4M3FN, kDLFloat8_e4m3fn, 8},
    {DType::F8E4M3FNUZ, kDLFloat8_e4m3fnuz, 8},
    {DType::F8E5M2, kDLFloat8_e5m2, 8},
    {DType::F8E5M2FNUZ, kDLFloat8_e5m2fnuz, 8},
    {DType::F8E8M0, kDLFloat8_e8m0fnu, 8},
    {DType::F6E2M3, kDLFloat6_e2m3fn, 6},
    {DType::F6E3M2, kDLFloat6_e3m2fn, 6},
    {DType::F4E2M1, kDLFloat4_e2m1fn, 4},
    {DType::I4, kDLInt, 4},
    {DType::U4, kDLUInt, 4},
    {DType::I2, kDLInt, 2},
    {DType::U2, kDLUInt, 2},
    {DType::String, kDLOpaqueHandle, LISSOM_STRING_BITS},
}};
static_assert(8 * sizeof(lissom_string) == LISSOM_STRING_BITS);

inline DLDataType to_dlpack(DType type) {
  for (const TypeCode& known : kTypeCodes) {
    if (known.type == type) return {known.code, known.bits, 1};
  }
  bug("DLPack has no code for {}", type);
}

inline DType from_dlpack(DLDataType type) {
  for (const TypeCode& known : kTypeCodes) {
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return known.type;
  }
  fail("its element type is not supported (DLPack code {}, {} bits, {} lanes)", int{type.code},
       int{type.bits}, int{type.lanes});
}

inline DLDevice to_dlpack(DeviceKind kind, int index) {
  if (kind == DeviceKind::OpenCl) return {kDLOpenCL, index};
  return kind == DeviceKind::Cpu ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, index};
}

inline DeviceKind from_dlpack(DLDeviceType type) {
  if (type == kDLCPU || type == kDLCUDAHost) return DeviceKind::Cpu;
  if (type == kDLCUDA || type == kDLCUDAManaged) return DeviceKind::Cuda;
  fail("its device is not supported (DLPack device type {})", static_cast<int>(type));
}

}  // namespace lissom::capi
