// Lissom's C API with ownership and exceptions. lissom.h says what each function does.
#pragma once

#include <lissom/lissom.h>

#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace lissom {
inline namespace v0 {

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

  void save(const std::string& path) const { check(lissom_model_save(get(), path.c_str())); }

  std::vector<lissom_port> inputs() const {
    return ports(lissom_model_input_count(get()), lissom_model_input);
  }
  std::vector<lissom_port> outputs() const {
    return ports(lissom_model_output_count(get()), lissom_model_output);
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

class Context {
 public:
  using Inputs = std::vector<std::pair<const char*, const lissom_value*>>;

  explicit Context(const Model& model) : output_count_(lissom_model_output_count(model.get())) {
    lissom_context* made = nullptr;
    check(lissom_context_create(model.get(), &made));
    handle_.reset(made);
  }

  // The outputs, in the model's order; or nothing, if they went into `buffers`.
  std::vector<Value> run(const Inputs& inputs, void* stream = nullptr,
                         const std::vector<const lissom_value*>& buffers = {}) {
    if (!buffers.empty() && buffers.size() != output_count_) {
      throw Failure("there must be one buffer for each output");
    }
    std::vector<const char*> names;
    std::vector<const lissom_value*> values;
    for (const auto& [name, value] : inputs) {
      names.push_back(name);
      values.push_back(value);
    }
    lissom_run_args args{};
    args.struct_size = sizeof args;
    args.input_count = inputs.size();
    args.input_names = names.data();
    args.inputs = values.data();
    args.output_buffers = buffers.empty() ? nullptr : buffers.data();
    args.stream = stream;

    std::vector<lissom_value*> made(buffers.empty() ? output_count_ : 0);
    std::vector<Value> results;
    results.reserve(made.size());
    check(lissom_context_run(handle_.get(), &args, made.data()));
    for (lissom_value* value : made) results.emplace_back(value);
    return results;
  }

  void synchronize() { check(lissom_context_synchronize(handle_.get())); }

 private:
  Handle<lissom_context, lissom_context_free> handle_;
  size_t output_count_;
};

}  // namespace v0
}  // namespace lissom
