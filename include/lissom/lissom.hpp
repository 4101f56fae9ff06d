// Lissom's C API with ownership and exceptions. lissom.h says what each function does.
#pragma once

#include <lissom/lissom.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace lissom {
inline namespace v1 {

class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <auto free>
struct Free {
  template <class T>
  void operator()(T* handle) const {
    free(handle);
  }
};

template <class T, auto free>
using Handle = std::unique_ptr<T, Free<free>>;

// Throws the error, if there is one.
inline void check(lissom_error* error) {
  if (const Handle<lissom_error, lissom_error_free> owned{error}) {
    throw Failure(lissom_error_message(error));
  }
}

inline std::vector<lissom_device_info> devices() {
  size_t count = 0;
  check(lissom_device_count(&count));
  std::vector<lissom_device_info> all(count);
  for (size_t i = 0; i < count; ++i) {
    all[i].struct_size = sizeof(lissom_device_info);
    check(lissom_device_get(i, &all[i]));
  }
  return all;
}

class Options {
 public:
  Options(std::initializer_list<std::pair<std::string, std::string>> entries = {}) {
    lissom_options* made = nullptr;
    check(lissom_options_create(&made));
    handle_.reset(made);
    for (const auto& [key, value] : entries) set(key, value);
  }

  void set(const std::string& key, const std::string& value) {
    check(lissom_options_set(handle_.get(), key.c_str(), value.c_str()));
  }
  const lissom_options* get() const { return handle_.get(); }

 private:
  Handle<lissom_options, lissom_options_free> handle_;
};

// It holds null for an optional value that is absent.
class Value {
 public:
  explicit Value(lissom_value* owned) : handle_(owned) {}
  // Borrows the elements.
  explicit Value(const DLTensor& tensor) {
    lissom_value* made = nullptr;
    check(lissom_value_from_tensor(&tensor, &made));
    handle_.reset(made);
  }
  static Value sequence(const std::vector<const lissom_value*>& items) {
    lissom_value* made = nullptr;
    check(lissom_value_from_sequence(items.data(), items.size(), &made));
    return Value(made);
  }

  bool is_absent() const { return get() == nullptr; }
  bool is_sequence() const { return lissom_value_is_sequence(get()); }

  const DLTensor& tensor() const {
    const DLTensor* described = lissom_value_tensor(get());
    if (described == nullptr) throw Failure("the value is not a tensor");
    return *described;
  }
  // They live as long as this value.
  std::vector<const lissom_value*> items() const {
    std::vector<const lissom_value*> all(lissom_value_item_count(get()));
    for (size_t i = 0; i < all.size(); ++i) all[i] = lissom_value_item(get(), i);
    return all;
  }
  const lissom_value* get() const { return handle_.get(); }

 private:
  Handle<lissom_value, lissom_value_free> handle_;
};

class Model {
 public:
  explicit Model(lissom_model* owned) : handle_(owned) {}

  static Model compile(const std::string& path, const Options& options = {}) {
    lissom_model* made = nullptr;
    check(lissom_model_compile(path.c_str(), options.get(), &made));
    return Model(made);
  }
  static Model load(const std::string& path, const Options& options = {}) {
    lissom_model* made = nullptr;
    check(lissom_model_load(path.c_str(), options.get(), &made));
    return Model(made);
  }
  static Model compile_bytes(const void* bytes, size_t size, const Options& options = {}) {
    lissom_model* made = nullptr;
    check(lissom_model_compile_bytes(bytes, size, options.get(), &made));
    return Model(made);
  }
  static Model load_bytes(const void* bytes, size_t size, const Options& options = {}) {
    lissom_model* made = nullptr;
    check(lissom_model_load_bytes(bytes, size, options.get(), &made));
    return Model(made);
  }

  void save(const std::string& path) const { check(lissom_model_save(get(), path.c_str())); }

  DLDevice device() const { return lissom_model_device(get()); }
  std::string target() const { return lissom_model_target(get()); }
  std::vector<lissom_port> inputs() const {
    return ports(lissom_model_input_count(get()), lissom_model_input);
  }
  std::vector<lissom_port> outputs() const {
    return ports(lissom_model_output_count(get()), lissom_model_output);
  }
  std::map<std::string, std::string> metadata() const {
    std::map<std::string, std::string> all;
    for (size_t i = 0; i < lissom_model_metadata_count(get()); ++i) {
      const char* key = nullptr;
      const char* value = nullptr;
      check(lissom_model_metadata(get(), i, &key, &value));
      all.emplace(key, value);
    }
    return all;
  }
  const lissom_model* get() const { return handle_.get(); }

 private:
  std::vector<lissom_port> ports(size_t count, decltype(lissom_model_input) describe) const {
    std::vector<lissom_port> all(count);
    for (size_t i = 0; i < count; ++i) {
      all[i].struct_size = sizeof(lissom_port);
      check(describe(get(), i, &all[i]));
    }
    return all;
  }

  Handle<lissom_model, lissom_model_free> handle_;
};

class State {
 public:
  explicit State(lissom_state* owned) : handle_(owned) {}
  explicit State(const Model& model, int64_t capacity = 0) {
    lissom_state* made = nullptr;
    check(lissom_state_create(model.get(), capacity, &made));
    handle_.reset(made);
  }

  // With no rows, it has all of them.
  State fork(const std::vector<int64_t>& rows = {}) const {
    lissom_state* made = nullptr;
    check(lissom_state_fork(handle_.get(), rows.empty() ? nullptr : rows.data(), rows.size(), &made));
    return State(made);
  }
  void truncate(int64_t length) { check(lissom_state_truncate(get(), length)); }
  void reset() { lissom_state_reset(get()); }

  int64_t length() const { return lissom_state_length(handle_.get()); }
  int64_t capacity() const { return lissom_state_capacity(handle_.get()); }
  lissom_state* get() { return handle_.get(); }

 private:
  Handle<lissom_state, lissom_state_free> handle_;
};

// As in lissom_run_args.
struct RunArgs {
  std::vector<const lissom_value*> output_buffers = {};
  void* stream = nullptr;
  State* state = nullptr;
  bool last_token_only = false;
  std::function<bool()> should_stop = {};
};

class Context {
 public:
  using Inputs = std::vector<std::pair<const char*, const lissom_value*>>;

  explicit Context(const Model& model) {
    lissom_context* made = nullptr;
    check(lissom_context_create(model.get(), &made));
    handle_.reset(made);
    for (const lissom_port& port : model.outputs()) ++(port.is_cache ? caches_ : other_outputs_);
  }

  // The outputs, in the model's order; or nothing, if they went into buffers.
  std::vector<Value> run(const Inputs& inputs, const RunArgs& given = {}) {
    const size_t count = other_outputs_ + (given.state == nullptr ? caches_ : 0);
    const bool has_buffers = !given.output_buffers.empty();
    if (has_buffers && given.output_buffers.size() != count) {
      throw Failure("there must be one buffer for each output");
    }
    std::vector<const char*> names;
    std::vector<const lissom_value*> values;
    for (const auto& [name, value] : inputs) {
      names.push_back(name);
      values.push_back(value);
    }
    lissom_run_args args = to_c(given);
    args.input_count = inputs.size();
    args.input_names = names.data();
    args.inputs = values.data();

    std::vector<lissom_value*> made(has_buffers ? 0 : count);
    std::vector<Value> results;
    results.reserve(made.size());
    check(lissom_context_run(get(), &args, made.data()));
    for (lissom_value* value : made) results.emplace_back(value);
    return results;
  }

  void synchronize() { check(lissom_context_synchronize(get())); }

  lissom_statistics statistics() const {
    lissom_statistics counts{};
    counts.struct_size = sizeof counts;
    check(lissom_context_statistics(handle_.get(), &counts));
    return counts;
  }
  lissom_context* get() { return handle_.get(); }

 private:
  static lissom_run_args to_c(const RunArgs& given) {
    lissom_run_args args{};
    args.struct_size = sizeof args;
    if (!given.output_buffers.empty()) args.output_buffers = given.output_buffers.data();
    args.stream = given.stream;
    if (given.state != nullptr) args.state = given.state->get();
    args.last_token_only = given.last_token_only;
    if (given.should_stop) {
      args.should_stop = [](void* data) { return static_cast<RunArgs*>(data)->should_stop(); };
      args.should_stop_data = const_cast<RunArgs*>(&given);
    }
    return args;
  }

  Handle<lissom_context, lissom_context_free> handle_;
  size_t caches_ = 0;
  size_t other_outputs_ = 0;
};

}  // namespace v1
}  // namespace lissom
