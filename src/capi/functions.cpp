// External functions that users register.
#include <algorithm>
#include <memory>
#include <optional>

#include "capi/guard.h"
#include "capi/objects.h"
#include "capi/value.h"
#include "runtime/external/external.h"

using namespace lissom;
using namespace lissom::capi;
using runtime::Object;
namespace external = runtime::external;

struct lissom_results {
  external::StringTable& strings;
  std::vector<std::optional<Object>> values;
};

namespace {

Object on_host(external::Host& host, const Object& value) {
  Object seen{.kind = value.kind};
  for (const Object& item : value.items) seen.items.push_back(on_host(host, item));
  if (value.kind != Object::Kind::Tensor) return seen;
  seen.tensor = host.read(value);
  if (seen.tensor.dtype() == DType::String) seen.strings = host.strings.decode(seen.tensor);
  return seen;
}

Object own_copy(external::StringTable& strings, const Object& value) {
  Object copy{.kind = value.kind};
  for (const Object& item : value.items) copy.items.push_back(own_copy(strings, item));
  if (value.kind != Object::Kind::Tensor) return copy;
  const Tensor& tensor = value.tensor;
  if (tensor.dtype() == DType::String)
    return Object::of(strings.encode(tensor.shape(), value.strings));
  copy.tensor = Tensor(tensor.dtype(), tensor.shape());
  copy.tensor.copy_from(tensor);
  return copy;
}

bool is_on_host(const lissom_value& value) {
  return value.tensor.device.device_type == kDLCPU &&
         std::ranges::all_of(value.items, [](const auto& item) { return is_on_host(*item); });
}

std::vector<Object> call_user(lissom_function function, void* user_data,
                              const external::Call& call) {
  std::vector<std::unique_ptr<lissom_value>> owned;
  std::vector<const lissom_value*> operands;
  for (const Object& operand : call.operands) {
    operands.push_back(owned.emplace_back(to_value(on_host(call.host, operand), 0)).get());
  }
  std::vector<const char*> texts;
  for (const std::string& text : call.texts) texts.push_back(text.c_str());
  const lissom_call given = {.struct_size = sizeof given,
                             .operand_count = operands.size(),
                             .operands = operands.data(),
                             .size_count = call.sizes.size(),
                             .sizes = call.sizes.data(),
                             .text_count = texts.size(),
                             .texts = texts.data(),
                             .result_count = call.result_count};
  lissom_results results{call.host.strings, std::vector<std::optional<Object>>(call.result_count)};
  const std::unique_ptr<lissom_error, void (*)(lissom_error*)> error(
      function(user_data, &given, &results), lissom_error_free);
  if (error) throw Error(lissom_error_message(error.get()));

  std::vector<Object> values;
  for (std::optional<Object>& value : results.values) {
    if (!value) fail("it did not set result {}", values.size());
    values.push_back(*std::move(value));
  }
  return values;
}

}  // namespace

lissom_error* lissom_register_function(const char* name, lissom_function function,
                                       void* user_data) {
  return guard([&] {
    const std::string where = str("the external function \"{}\"", required(name, "name"));
    const external::UserFunction wrapped = [=](const external::Call& call) {
      return with_context(where, [&] { return call_user(function, user_data, call); });
    };
    external::register_function(name, function != nullptr ? wrapped : nullptr);
  });
}

lissom_error* lissom_results_set(lissom_results* results, size_t index, const lissom_value* value) {
  return guard([&] {
    require_index(index, required(results, "results")->values.size(), "result");
    if (value != nullptr && !is_on_host(*value)) fail("result {} is not on the host", index);
    results->values[index] = own_copy(results->strings, to_object(value, {}));
  });
}

lissom_error* lissom_error_create(const char* message) {
  return guard([&] { throw Error(required(message, "message")); });
}
