#include "onnx/model.h"

#include "base/str.h"

namespace lissom::onnx {

std::string operator_name(const Node& node) {
  return str("{}{}{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type,
             node.overload.empty() ? "" : ":", node.overload);
}

std::variant<Unsupported, DType> element_type(int64_t number) {
  switch (number) {
    case 1: return DType::F32;
    case 2: return DType::U8;
    case 3: return DType::I8;
    case 4: return DType::U16;
    case 5: return DType::I16;
    case 6: return DType::I32;
    case 7: return DType::I64;
    case 8: return DType::String;
    case 9: return DType::Bool;
    case 10: return DType::F16;
    case 11: return DType::F64;
    case 12: return DType::U32;
    case 13: return DType::U64;
    case 16: return DType::BF16;
    case 17: return DType::F8E4M3FN;
    case 18: return DType::F8E4M3FNUZ;
    case 19: return DType::F8E5M2;
    case 20: return DType::F8E5M2FNUZ;
    case 21: return DType::U4;
    case 22: return DType::I4;
    case 23: return DType::F4E2M1;
    case 24: return DType::F8E8M0;
    case 25: return DType::U2;
    case 26: return DType::I2;
    case 27: return DType::F6E2M3;
    case 28: return DType::F6E3M2;
    default: return Unsupported{str("a tensor of ONNX element type {}", number)};
  }
}

}  // namespace lissom::onnx
