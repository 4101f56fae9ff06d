/* An external function in plain C. The argument is a module that calls it. */
#include <string.h>

#include "expect.h"

enum Behaviour { kRight, kFails, kForgets, kWrongType };

static lissom_error* set(lissom_results* results, size_t index, const DLTensor* tensor) {
  lissom_value* value = NULL;
  lissom_error* error = lissom_value_from_tensor(tensor, &value);
  if (!error) error = lissom_results_set(results, index, value);
  lissom_value_free(value);
  return error;
}

/* The elements that are greater than the call's size, and their number. */
static lissom_error* above(void* user_data, const lissom_call* call, lissom_results* results) {
  const enum Behaviour behaviour = *(const enum Behaviour*)user_data;
  const DLTensor* x = lissom_value_tensor(call->operands[0]);
  const float* elements = x->data;
  float kept[8];
  int64_t count = 0;
  const DLTensor values = {kept, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &count};
  const DLTensor number = {&count, {kDLCPU, 0}, 0, {kDLInt, 64, 1}};

  EXPECT(call->operand_count == 1 && call->size_count == 1 && call->result_count == 2);
  if (behaviour == kFails) return lissom_error_create("no luck");
  for (int64_t i = 0; i < x->shape[0]; ++i) {
    if (elements[i] > (float)call->sizes[0]) kept[count++] = elements[i];
  }
  FAILS(set(results, 2, &number), "no result number 2");
  OK(set(results, 0, &values));
  if (behaviour == kForgets) return NULL;
  return set(results, 1, behaviour == kWrongType ? &values : &number);
}

static void test_runs(lissom_context* context, enum Behaviour* behaviour) {
  float elements[4] = {3, 1, 2, 7};
  int64_t count = 4;
  const DLTensor x = {elements, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &count};
  const char* name = "x";
  lissom_value* input = NULL;
  lissom_value* outputs[2] = {NULL, NULL};
  const lissom_run_args args = {sizeof args, 1, &name, (const lissom_value* const*)&input};
  OK(lissom_value_from_tensor(&x, &input));

  *behaviour = kFails;
  FAILS(lissom_context_run(context, &args, outputs), "\"above\": no luck");
  *behaviour = kForgets;
  FAILS(lissom_context_run(context, &args, outputs), "did not set result 1");
  *behaviour = kWrongType;
  FAILS(lissom_context_run(context, &args, outputs), "expected i64[], got f32[2]");
  *behaviour = kRight;
  OK(lissom_context_run(context, &args, outputs));

  const DLTensor* y = lissom_value_tensor(outputs[0]);
  EXPECT(y->shape[0] == 2 && ((float*)y->data)[0] == -3 && ((float*)y->data)[1] == -7);
  EXPECT(*(int64_t*)lissom_value_tensor(outputs[1])->data == 2);
  lissom_value_free(outputs[0]);
  lissom_value_free(outputs[1]);
  lissom_value_free(input);
}

int main(int argc, char** argv) {
  enum Behaviour behaviour = kRight;
  lissom_model* model = NULL;
  lissom_context* context = NULL;
  EXPECT(argc == 2);
  OK(lissom_model_compile(argv[1], NULL, &model));
  FAILS(lissom_context_create(model, &context), "\"above\" is not registered");
  FAILS(lissom_register_function("unique", above, NULL), "Lissom's own");
  FAILS(lissom_register_function(NULL, above, NULL), "is null");

  OK(lissom_register_function("above", above, &behaviour));
  OK(lissom_context_create(model, &context));
  test_runs(context, &behaviour);
  lissom_context_free(context);

  OK(lissom_register_function("above", NULL, NULL));
  FAILS(lissom_context_create(model, &context), "not registered");
  lissom_model_free(model);
  return 0;
}
