// Most changes of bytes break the lengths of protobuf's messages. These change one field, and so
// reach the operators.
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

#include "fuzz/mutation.h"

namespace {

using lissom::fuzz::other_number;
using lissom::fuzz::Random;
using Wire = protozero::pbf_wire_type;

struct Field {
  uint32_t tag;
  Wire wire;
  int64_t number = 0;
  std::string bytes;
};
using Fields = std::vector<Field>;

// None if the bytes are no message.
Fields fields_of(const std::string& bytes) {
  Fields fields;
  try {
    for (protozero::pbf_reader message(bytes); message.next();) {
      Field& field = fields.emplace_back(Field{message.tag(), message.wire_type()});
      switch (field.wire) {
        case Wire::varint: field.number = message.get_int64(); break;
        case Wire::fixed32: field.number = message.get_sfixed32(); break;
        case Wire::length_delimited: field.bytes = message.get_bytes(); break;
        default: return {};
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string bytes_of(const Fields& fields) {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  for (const Field& field : fields) {
    switch (field.wire) {
      case Wire::varint: message.add_int64(field.tag, field.number); break;
      case Wire::fixed32:
        message.add_sfixed32(field.tag, static_cast<int32_t>(field.number));
        break;
      default: message.add_bytes(field.tag, field.bytes);
    }
  }
  return bytes;
}

// Long fields have more in them to change.
size_t pick(const Fields& fields, Random& random) {
  std::vector<size_t> weights;
  weights.reserve(fields.size());
  for (const Field& field : fields) weights.push_back(4 + std::min<size_t>(field.bytes.size(), 96));
  return std::discrete_distribution<size_t>(weights.begin(), weights.end())(random);
}

// Of a tensor that seems to hold 64-bit integers. Other bytes stay as they are.
std::string with_other_element(std::string bytes, Random& random) {
  int64_t number = 0;
  if (bytes.empty() || bytes.size() % sizeof number != 0) return bytes;
  char* place = bytes.data() + random() % (bytes.size() / sizeof number) * sizeof number;
  std::memcpy(&number, place, sizeof number);
  number = other_number(number, random);
  std::memcpy(place, &number, sizeof number);
  return bytes;
}

// A changed name mostly ends an import early, and a changed number does not. This may find none.
std::string with_other_number(const std::string& message, Random& random) {
  Fields fields = fields_of(message);
  if (fields.empty()) return with_other_element(message, random);
  Field& field = fields[pick(fields, random)];
  if (field.wire == Wire::length_delimited) {
    field.bytes = with_other_number(field.bytes, random);
  } else {
    field.number = other_number(field.number, random);
  }
  return bytes_of(fields);
}

std::string changed_bytes(std::string bytes, Random& random) {
  if (random() % 2 == 0) return "";
  const size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

std::string changed(const std::string& message, Random& random) {
  Fields fields = fields_of(message);
  if (fields.empty()) return changed_bytes(message, random);
  const auto chosen = fields.begin() + static_cast<int>(pick(fields, random));
  const Field other = fields[random() % fields.size()];
  // The smaller a field, the likelier that the model is still whole without it.
  const size_t way = random() % (8 + chosen->bytes.size() / 2);
  if (way == 0) {
    fields.erase(chosen);
  } else if (way == 1) {
    fields.insert(chosen, Field(*chosen));
  } else if (way == 2 && other.tag == chosen->tag) {
    *chosen = other;
  } else if (chosen->wire == Wire::length_delimited) {
    chosen->bytes = changed(chosen->bytes, random);
  } else {
    chosen->number = other_number(chosen->number, random);
  }
  return bytes_of(fields);
}

// Takes over a field from the same place in another model: an operator's name, an attribute, a
// type.
std::string grafted(const std::string& message, const std::string& donor, Random& random) {
  Fields fields = fields_of(message);
  const Fields offered = fields_of(donor);
  if (fields.empty() || offered.empty()) return donor;
  const Field& gift = offered[pick(offered, random)];
  std::vector<Field*> alike;
  for (Field& field : fields) {
    if (field.tag == gift.tag) alike.push_back(&field);
  }
  const size_t way = random() % (3 + gift.bytes.size() / 8);
  if (alike.empty() || way == 0) {
    fields.push_back(gift);
  } else if (Field* own = alike[random() % alike.size()]; way < 3) {
    *own = gift;
  } else {
    own->bytes = grafted(own->bytes, gift.bytes, random);
  }
  return bytes_of(fields);
}

}  // namespace

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                 size_t second_size, uint8_t* out, size_t most, unsigned seed) {
  Random random(seed);
  const std::string model = grafted({reinterpret_cast<const char*>(first), first_size},
                                    {reinterpret_cast<const char*>(second), second_size}, random);
  return model.copy(reinterpret_cast<char*>(out), most);
}

size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  if (random() % 16 == 0) return LLVMFuzzerMutate(bytes, size, most);
  const std::string old(reinterpret_cast<const char*>(bytes), size);
  std::string model = old;
  for (int tries = random() % 3 == 0 ? 0 : 8; tries > 0 && model == old; --tries) {
    model = with_other_number(old, random);
  }
  if (model == old) model = changed(old, random);
  return model.copy(reinterpret_cast<char*>(bytes), most);
}
