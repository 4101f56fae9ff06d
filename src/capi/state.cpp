#include "capi/state.h"

#include "capi/guard.h"
#include "capi/model.h"

using namespace lissom;
using namespace lissom::capi;

lissom_error* lissom_state_create(const lissom_model* model, int64_t capacity,
                                  lissom_state** state) {
  return guard([&] {
    required(state, "state");
    *state = new lissom_state{{required(model, "model")->on_device(), capacity}};
  });
}

lissom_error* lissom_state_fork(const lissom_state* state, const int64_t* rows, size_t row_count,
                                lissom_state** fork) {
  return guard([&] {
    required(fork, "fork");
    const auto picked = rows != nullptr ? std::optional(std::span(rows, row_count)) : std::nullopt;
    *fork = new lissom_state{required(state, "state")->state.fork(picked)};
  });
}

lissom_error* lissom_state_truncate(lissom_state* state, int64_t length) {
  return guard([&] { required(state, "state")->state.truncate(length); });
}

void lissom_state_reset(lissom_state* state) { state->state.reset(); }
int64_t lissom_state_length(const lissom_state* state) { return state->state.length(); }
int64_t lissom_state_capacity(const lissom_state* state) { return state->state.capacity(); }
void lissom_state_free(lissom_state* state) { delete state; }
