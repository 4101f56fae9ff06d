// Reads the fields of protobuf messages.
#pragma once

#include <map>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace lissom::onnx {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::tag_and_type;

// A field's number in onnx.proto, with the way that it is encoded.
constexpr uint32_t varint(uint32_t field) { return tag_and_type(field, pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed64); }
constexpr uint32_t bytes(uint32_t field) {
  return tag_and_type(field, pbf_wire_type::length_delimited);
}

// Repeated numbers may come one at a time or packed.
inline void append(pbf_reader& field, std::vector<int64_t>& values) {
  if (field.wire_type() == pbf_wire_type::varint) return values.push_back(field.get_int64());
  for (const int64_t value : field.get_packed_int64()) values.push_back(value);
}

inline void append(pbf_reader& field, std::vector<double>& values, DType packed_type) {
  if (field.wire_type() == pbf_wire_type::fixed32) return values.push_back(field.get_float());
  if (field.wire_type() == pbf_wire_type::fixed64) return values.push_back(field.get_double());
  if (packed_type == DType::F32) {
    for (const float value : field.get_packed_float()) values.push_back(value);
  } else {
    for (const double value : field.get_packed_double()) values.push_back(value);
  }
}

inline void read_entry(pbf_reader message, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): key = message.get_string(); break;
      case bytes(2): value = message.get_string(); break;
      default: message.skip();
    }
  }
  entries[key] = std::move(value);
}

// The last field of that number in a message.
inline std::optional<pbf_reader> find_message(pbf_reader message, uint32_t field) {
  std::optional<pbf_reader> found;
  while (message.next(field, pbf_wire_type::length_delimited)) found = message.get_message();
  return found;
}

inline std::string find_string(pbf_reader message, uint32_t field) {
  const std::optional<pbf_reader> found = find_message(message, field);
  return found ? found->data().to_string() : "";
}

inline std::optional<int64_t> find_integer(pbf_reader message, uint32_t field) {
  std::optional<int64_t> found;
  while (message.next(field, pbf_wire_type::varint)) found = message.get_int64();
  return found;
}

}  // namespace lissom::onnx
