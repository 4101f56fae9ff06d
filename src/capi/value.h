// What a value's handle holds.
#pragma once

#include <lissom/lissom.h>

#include <memory>
#include <optional>
#include <vector>

#include "runtime/model.h"

struct lissom_value {
  // An empty sequence.
  lissom_value() = default;
  // Copies the description, so that `tensor` points into this value.
  explicit lissom_value(const DLTensor& described);
  lissom_value(const lissom_value&) = delete;
  lissom_value& operator=(const lissom_value&) = delete;

  // A tensor with the same elements.
  std::unique_ptr<lissom_value> share() const;

  bool holds_numbers() const { return !is_sequence && tensor.dtype.code != kDLOpaqueHandle; }
  bool is_dense() const;
  int64_t bytes() const;

  const bool is_sequence = true;
  std::vector<std::unique_ptr<lissom_value>> items;

  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  DLTensor tensor{.device = {kDLCPU, 0}};  // With no byte offset.
  std::shared_ptr<void> storage;           // Null if the elements are the caller's.

  lissom::runtime::Completion completion;  // Of a result that may still be being computed.
};
