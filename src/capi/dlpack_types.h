// Our element types and devices as DLPack spells them.
#pragma once

#include <dlpack/dlpack.h>

#include "base/device_kind.h"
#include "base/dtype.h"
#include "base/error.h"

namespace lissom::capi {

inline DLDataType to_dlpack(DType type) {
  DLDataTypeCode code = is_signed(type) ? kDLInt : kDLUInt;
  if (type == DType::Bool) code = kDLBool;
  if (is_float(type)) code = type == DType::BF16 ? kDLBfloat : kDLFloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

inline DType from_dlpack(DLDataType type) {
  using enum DType;
  for (const DType ours : {F32, I64, F16, I32, Bool, BF16, F64, U8, I8, I16, U16, U32, U64}) {
    const DLDataType known = to_dlpack(ours);
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) return ours;
  }
  fail("its element type is not supported (DLPack code {}, {} bits, {} lanes)", int{type.code},
       int{type.bits}, int{type.lanes});
}

inline DLDevice to_dlpack(DeviceKind kind, int index) {
  return kind == DeviceKind::Cpu ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, index};
}

inline DeviceKind from_dlpack(DLDeviceType type) {
  if (type == kDLCPU || type == kDLCUDAHost) return DeviceKind::Cpu;
  if (type == kDLCUDA || type == kDLCUDAManaged) return DeviceKind::Cuda;
  fail("its device is not supported (DLPack device type {})", static_cast<int>(type));
}

}  // namespace lissom::capi
