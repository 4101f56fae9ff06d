#include <new>
#include <string>

#include "capi/guard.h"

struct lissom_error {
  std::string message;
};

namespace lissom::capi {
namespace {

// Short enough for std::string to hold without memory of its own.
lissom_error out_of_memory{"out of memory"};  // NOLINT(bugprone-throwing-static-initialization)

std::string current_message() {
  try {
    throw;
  } catch (const Error& error) {
    return error.what();
  } catch (const InternalError& error) {
    return error.what();
  } catch (const std::bad_alloc&) {
    return out_of_memory.message;
  } catch (const std::exception& error) {
    return str("internal error: {}", error.what());
  } catch (...) {
    return "internal error: an unknown exception";
  }
}

}  // namespace

lissom_error* current_error() noexcept {
  try {
    return new lissom_error{current_message()};
  } catch (...) {
    return &out_of_memory;
  }
}

}  // namespace lissom::capi

const char* lissom_error_message(const lissom_error* error) { return error->message.c_str(); }

void lissom_error_free(lissom_error* error) {
  if (error != &lissom::capi::out_of_memory) delete error;
}
