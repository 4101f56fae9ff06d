/* Runs a compiled model with the runtime library alone.
 *
 *   embed MODEL.lsm NUMBER...
 *
 * The model takes one matrix of floats with a fixed number of columns, whose rows the numbers fill,
 * and gives one tensor of floats, which is printed.
 */
#include <lissom/lissom.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool holds, const char* message) {
  if (holds) return;
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(lissom_error* error) {
  if (error != NULL) require(false, lissom_error_message(error));
}

static void print(const DLTensor* tensor) {
  require(tensor != NULL && tensor->dtype.code == kDLFloat && tensor->dtype.bits == 32,
          "the output is not a tensor of floats");
  int64_t count = 1;
  for (int axis = 0; axis < tensor->ndim; ++axis) count *= tensor->shape[axis];
  for (int64_t i = 0; i < count; ++i) printf("%g\n", ((const float*)tensor->data)[i]);
}

int main(int argc, char** argv) {
  require(argc > 2, "usage: embed MODEL.lsm NUMBER...");
  lissom_model* model = NULL;
  check(lissom_model_load(argv[1], NULL, &model));
  lissom_port port = {.struct_size = sizeof port};
  check(lissom_model_input(model, 0, &port));
  require(port.rank == 2 && port.shape[1] > 0 && lissom_model_output_count(model) == 1,
          "the model must take a matrix with a fixed number of columns, and have one output");

  const int count = argc - 2;
  require(count % port.shape[1] == 0, "the numbers do not fill whole rows");
  float* numbers = malloc(count * sizeof(float));
  require(numbers != NULL, "out of memory");
  for (int i = 0; i < count; ++i) numbers[i] = strtof(argv[2 + i], NULL);
  int64_t shape[] = {count / port.shape[1], port.shape[1]};
  const DLTensor tensor = {numbers, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
  lissom_value* input = NULL;
  check(lissom_value_from_tensor(&tensor, &input));

  lissom_context* context = NULL; /* One for each thread. */
  check(lissom_context_create(model, &context));
  const lissom_value* inputs[] = {input};
  const lissom_run_args args = {sizeof args, 1, &port.name, inputs};
  lissom_value* output = NULL;
  check(lissom_context_run(context, &args, &output));
  print(lissom_value_tensor(output));

  lissom_value_free(output);
  lissom_value_free(input);
  lissom_context_free(context);
  lissom_model_free(model);
  free(numbers);
  return 0;
}
