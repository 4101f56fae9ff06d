/* States from plain C. The argument is decoder.lir. */
#include <lissom/lissom.h>

#include "expect.h"

static lissom_context* context;

/* Appends a batch of rows, and expects so many totals. */
static void step(lissom_state* state, bool last_token_only, int64_t batch, int64_t tokens,
                 float* numbers, const float* expected) {
  int64_t shape[2] = {batch, tokens};
  const DLTensor tensor = {numbers, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const char* name = "new";
  lissom_value* input = NULL;
  lissom_value* result = NULL;
  OK(lissom_value_from_tensor(&tensor, &input));
  lissom_run_args args = {sizeof args, 1, &name, (const lissom_value* const*)&input};
  args.state = state;
  args.last_token_only = last_token_only;
  OK(lissom_context_run(context, &args, &result));
  const DLTensor* totals = lissom_value_tensor(result);
  EXPECT(totals->shape[0] == batch && totals->shape[1] == (last_token_only ? 1 : tokens));
  for (int i = 0; i < batch * totals->shape[1]; ++i)
    EXPECT(((const float*)totals->data)[i] == expected[i]);
  lissom_value_free(input);
  lissom_value_free(result);
}

static void test_ports(const lissom_model* model) {
  lissom_port port = {sizeof port};
  for (size_t i = 0; i < 2; ++i) {
    OK(lissom_model_input(model, i, &port));
    EXPECT(port.is_cache == (i == 1));
    OK(lissom_model_output(model, i, &port));
    EXPECT(port.is_cache == (i == 0));
  }
}

static void test_fork(const lissom_state* state) {
  lissom_state* fork = NULL;
  FAILS(lissom_state_fork(state, (int64_t[]){2}, 1, &fork), "no row 2");
  OK(lissom_state_fork(state, (int64_t[]){1, 1, 0}, 3, &fork));
  step(fork, false, 3, 1, (float[]){0, 1, 2}, (float[]){150, 152, 19});
  lissom_state_free(fork);
}

int main(int argc, char** argv) {
  lissom_model* model = NULL;
  lissom_state* state = NULL;
  lissom_statistics statistics = {sizeof statistics};
  EXPECT(argc == 2);
  OK(lissom_model_compile(argv[1], NULL, &model));
  test_ports(model);
  OK(lissom_context_create(model, &context));
  FAILS(lissom_state_create(NULL, 0, &state), "\"model\" is null");
  OK(lissom_state_create(model, 2, &state));
  lissom_model_free(model); /* The state keeps what it needs. */

  step(state, false, 2, 2, (float[]){1, 2, 10, 20}, (float[]){4, 5, 40, 50});
  step(state, false, 2, 1, (float[]){3, 30}, (float[]){9, 90});
  step(state, true, 2, 2, (float[]){4, 5, 40, 50}, (float[]){20, 200});
  EXPECT(lissom_state_length(state) == 5 && lissom_state_capacity(state) == 8);
  test_fork(state);

  FAILS(lissom_state_truncate(state, 6), "cannot cut");
  OK(lissom_state_truncate(state, 1));
  step(state, false, 2, 1, (float[]){7, 70}, (float[]){15, 150});
  lissom_state_reset(state);
  step(state, false, 1, 1, (float[]){7}, (float[]){14});
  OK(lissom_context_statistics(context, &statistics));
  EXPECT(statistics.runs == 6);
  lissom_context_free(context);
  lissom_state_free(state);
  return 0;
}
