// The border with ONNX Runtime: no exception passes it.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "api.h"

namespace lissom::ort {

// If set, it is called inside the guard as each callback begins. The tests throw from it.
extern void (*on_callback)(const char* name);

// The exception being handled, as a status or as a line in the log.
OrtStatus* current_status() noexcept;
void log_current_exception(const char* callback) noexcept;

// A callback that has no status to return logs its failure, and returns nothing, false or null.
template <class Result, class Work>
Result guard(const char* callback, const Work& work) noexcept {
  constexpr bool kHasStatus = std::is_same_v<Result, OrtStatus*>;
  try {
    if (on_callback != nullptr) on_callback(callback);
    if constexpr (!kHasStatus) return work();
    if constexpr (kHasStatus) work();
  } catch (...) {
    if constexpr (kHasStatus) return current_status();
    log_current_exception(callback);
  }
  return Result();
}

template <size_t size>
struct CallbackName {
  constexpr CallbackName(const char (&literal)[size]) {  // NOLINT(*-explicit-*)
    std::copy_n(literal, size, text.begin());
  }
  std::array<char, size> text{};
};

template <class Member, class Class>
Class* class_of(Member Class::* member);

// Fills a slot in one of ONNX Runtime's structures with a guarded call of a method of the class
// that derives from it. A method whose slot returns a status returns nothing, and throws to fail.
template <CallbackName name, auto method, class Result, class Base, class... Arguments,
          bool is_noexcept>
void serve(Result (*&slot)(Base*, Arguments...) noexcept(is_noexcept)) {
  slot = [](Base* base, Arguments... arguments) noexcept {
    auto* self =
        static_cast<decltype(class_of(method))>(const_cast<std::remove_const_t<Base>*>(base));
    return guard<Result>(name.text.data(), [&] { return (self->*method)(arguments...); });
  };
}

// The base of a class that fills such a structure. It stays where ONNX Runtime has been told it is.
template <class Table>
struct Callbacks : Table {
  Callbacks() : Table{ORT_API_VERSION} {}
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;
};

}  // namespace lissom::ort
