#include "tools/quantize/batches.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"
#include "tools/tools.h"

namespace lissom::tools::quantize {
namespace {

using runtime::Object;

int64_t fixed_first_size(const std::vector<runtime::Port>& inputs) {
  std::set<int64_t> sizes;
  for (const runtime::Port& port : inputs) {
    if (port.has_default) continue;
    if (!port.is_array() || port.shape.empty() || !port.shape[0].is_constant()) return 0;
    sizes.insert(port.shape[0].value());
  }
  return sizes.size() == 1 ? std::max<int64_t>(*sizes.begin(), 0) : 0;
}

bool has_rows(const Object& value) {
  return value.kind == Object::Kind::Tensor && !value.tensor.shape().empty();
}

// The first size of the arrays, if they all have the same.
std::optional<int64_t> common_rows(const NamedValues& values) {
  std::set<int64_t> sizes;
  for (const auto& [name, value] : values) {
    if (!has_rows(value)) return std::nullopt;
    sizes.insert(value.tensor.shape()[0]);
  }
  return sizes.size() == 1 ? std::optional(*sizes.begin()) : std::nullopt;
}

// `wanted` rows, which go round and round the `count` from `first` on.
Object rows_of(const Object& array, int64_t first, int64_t count, int64_t wanted) {
  Tensor::Sizes shape = array.tensor.shape();
  const int64_t width = array.tensor.count() / shape[0];
  shape[0] = wanted;
  if (array.tensor.dtype() == DType::String) {
    std::vector<std::string> texts(wanted * width);
    for (int64_t i = 0; i < wanted * width; ++i) {
      texts[i] = array.strings[first * width + i % (count * width)];
    }
    return strings_of(shape, std::move(texts));
  }
  Tensor part(array.tensor.dtype(), shape);
  const int64_t bytes = width * size_of(part.dtype());
  for (int64_t row = 0; row < wanted && bytes > 0; ++row) {
    std::memcpy(part.mutable_data() + row * bytes,
                array.tensor.data() + (first + row % count) * bytes, bytes);
  }
  return Object::of(part);
}

// Before anything is cut, which would hide what the caller gave.
void check_types(const std::vector<runtime::Port>& inputs, const NamedValues& values) {
  for (const runtime::Port& port : inputs) {
    const auto given = values.find(port.name);
    if (given == values.end()) {
      if (!port.has_default && !port.form.is_optional) fail("input \"{}\" is missing", port.name);
      continue;
    }
    if (port.form != Form{}) continue;
    const Object& value = given->second;
    if (value.kind != Object::Kind::Tensor || value.tensor.dtype() != port.dtype ||
        value.tensor.shape().size() != port.shape.size()) {
      fail("input \"{}\" must be {}, got {}", port.name, type_of(port), tools::type_of(value));
    }
  }
}

}  // namespace

Batches::Batches(const std::vector<SampleSource>& sources, std::vector<runtime::Port> inputs,
                 int64_t batch_size, const Progress& progress)
    : sources_(sources), inputs_(std::move(inputs)), fixed_size_(fixed_first_size(inputs_)) {
  if (fixed_size_ != 0 && batch_size != 0 && batch_size != fixed_size_) {
    fail("batch_size is {}, but the model only takes batches of {}", batch_size, fixed_size_);
  }
  for (size_t source = 0; source < sources.size(); ++source) {
    add_parts(source, std::max(batch_size, fixed_size_));
    progress("reading", static_cast<int64_t>(source) + 1, std::ssize(sources));
  }
  if (parts_.empty() && !sources.empty()) fail("the batches hold no samples");
}

const NamedValues& Batches::open(size_t source) {
  if (open_source_ != source) {
    NamedValues arrays = sources_[source].read();
    open_values_ = with_context(sources_[source].name, [&] {
      NamedValues values = fit_to_ports(inputs_, std::move(arrays), "input");
      check_types(inputs_, values);
      return values;
    });
    open_source_ = source;
  }
  return open_values_;
}

void Batches::add_parts(size_t source, int64_t batch_size) {
  const std::optional<int64_t> rows = common_rows(open(source));
  if (!rows && batch_size != 0 && fixed_size_ == 0) {
    fail("{}: its arrays have no first size in common, so batch_size cannot cut them",
         sources_[source].name);
  }
  if (rows == 0) return;
  if (!rows || batch_size == 0) return parts_.push_back({source, 0, rows.value_or(1), false});
  for (int64_t first = 0; first < *rows; first += batch_size) {
    parts_.push_back({source, first, std::min(batch_size, *rows - first), true});
  }
}

int64_t Batches::samples() const {
  int64_t count = 0;
  for (const Part& part : parts_) count += part.rows;
  return count;
}

NamedValues Batches::read(size_t batch) {
  const Part& part = parts_[batch];
  NamedValues values = open(part.source);
  if (!part.is_cut) return values;
  if (common_rows(values).value_or(0) < part.first + part.rows) {
    fail("{}: it has changed since it was first read", name(batch));
  }
  for (auto& [name, value] : values) {
    value = rows_of(value, part.first, part.rows, std::max(part.rows, fixed_size_));
  }
  return values;
}

std::vector<size_t> Batches::spread(int64_t samples) const {
  const int64_t all = std::max<int64_t>(this->samples(), 1);
  const size_t count = (std::min(samples, all) * size() + all - 1) / all;
  std::vector<size_t> chosen(count);
  for (size_t i = 0; i < count; ++i) chosen[i] = i * size() / count;
  return chosen;
}

}  // namespace lissom::tools::quantize
