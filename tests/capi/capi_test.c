/* The C API from plain C. Arguments: an .lsm file and, with the compiler, the source to make it of.
 */
#include <lissom/lissom.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

static float minuend[6] = {10, 20, 30, 40, 50, 60};
static float subtrahend[6] = {1, 2, 3, 4, 5, 6};
static const char* const names[2] = {"b", "a"};

static lissom_value* matrix(float* data, int64_t rows, int64_t columns, int64_t* strides) {
  int64_t shape[2] = {rows, columns};
  const DLTensor tensor = {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 0};
  lissom_value* value = NULL;
  OK(lissom_value_from_tensor(&tensor, &value));
  return value;
}

static lissom_run_args arguments(lissom_value** inputs) {
  const lissom_run_args args = {sizeof args, 2, names, (const lissom_value* const*)inputs};
  return args;
}

static void expect_elements(const void* data, const float* expected, int count) {
  for (int i = 0; i < count; ++i) EXPECT(((const float*)data)[i] == expected[i]);
}

static void free_both(lissom_value** values) {
  lissom_value_free(values[0]);
  lissom_value_free(values[1]);
}

static void test_description(const lissom_model* model) {
  lissom_port port = {sizeof port};
  const char* key = NULL;
  const char* value = NULL;
  EXPECT(lissom_model_device(model).device_type == kDLCPU);
  EXPECT(lissom_model_input_count(model) == 2 && lissom_model_output_count(model) == 2);
  OK(lissom_model_output(model, 1, &port));
  EXPECT(strcmp(port.name, "transposed") == 0 && port.dtype.bits == 32 && port.rank == 2);
  EXPECT(port.shape[0] == 3 && port.shape[1] == -1 && strcmp(port.formulas[1], "n") == 0);
  OK(lissom_model_metadata(model, 0, &key, &value));
  EXPECT(strcmp(key, "purpose") == 0 && strcmp(value, "testing the C API") == 0);
  FAILS(lissom_model_input(model, 2, &port), "no input number 2");
  port.struct_size = 0;
  FAILS(lissom_model_input(model, 0, &port), "struct_size");
}

static void test_owned_results_and_strided_input(lissom_context* context) {
  int64_t column_major[2] = {1, 2};
  lissom_value* inputs[2] = {matrix(subtrahend, 2, 3, column_major), matrix(minuend, 2, 3, NULL)};
  const lissom_run_args args = arguments(inputs);
  lissom_value* results[2];
  DLManagedTensorVersioned* shared = NULL;
  OK(lissom_context_run(context, &args, results));
  expect_elements(lissom_value_tensor(results[0])->data, (float[]){9, 17, 25, 38, 46, 54}, 6);
  OK(lissom_value_to_dlpack(results[1], NULL, &shared));
  free_both(results);
  EXPECT(shared->dl_tensor.shape[0] == 3 && shared->dl_tensor.strides[0] == 2);
  expect_elements(shared->dl_tensor.data, (float[]){9, 38, 17, 46, 25, 54}, 6);
  shared->deleter(shared);
  free_both(inputs);
}

/* As from a caller with a later header. */
static void test_longer_arguments(lissom_context* context) {
  lissom_value* inputs[2] = {matrix(subtrahend, 2, 3, NULL), matrix(minuend, 2, 3, NULL)};
  lissom_value* results[2];
  struct {
    lissom_run_args args;
    int64_t later;
  } longer = {arguments(inputs), 1};
  longer.args.struct_size = sizeof longer;
  FAILS(lissom_context_run(context, &longer.args, results), "does not have");
  longer.later = 0;
  OK(lissom_context_run(context, &longer.args, results));
  free_both(results);
  free_both(inputs);
}

static void test_callers_buffers(lissom_context* context) {
  float storage[2][4] = {{0}};
  lissom_value* inputs[2] = {matrix(subtrahend, 1, 3, NULL), matrix(minuend, 1, 3, NULL)};
  lissom_value* buffers[2] = {matrix(storage[0], 1, 3, NULL), matrix(storage[1] + 1, 3, 1, NULL)};
  lissom_run_args args = arguments(inputs);
  args.output_buffers = (const lissom_value* const*)buffers;
  OK(lissom_context_run(context, &args, NULL));
  expect_elements(storage[0], (float[]){9, 18, 27, 0}, 4);
  expect_elements(storage[1], (float[]){0, 9, 18, 27}, 4);

  lissom_value_free(buffers[1]);
  buffers[1] = matrix(storage[1], 2, 1, NULL);
  FAILS(lissom_context_run(context, &args, NULL), "transposed");
  free_both(buffers);
  free_both(inputs);
}

static void* take_row(void* user_data, size_t index, const DLTensor* wanted) {
  EXPECT(wanted->shape[0] * wanted->shape[1] == 6 && wanted->device.device_type == kDLCPU);
  return user_data ? (float*)user_data + 6 * index : NULL;
}

static void test_callers_allocator(lissom_context* context) {
  float storage[2][6];
  lissom_value* inputs[2] = {matrix(subtrahend, 2, 3, NULL), matrix(minuend, 2, 3, NULL)};
  lissom_run_args args = arguments(inputs);
  lissom_value* results[2];
  args.allocator = take_row;
  FAILS(lissom_context_run(context, &args, results), "the allocator gave no storage");
  args.allocator_data = storage;
  OK(lissom_context_run(context, &args, results));
  EXPECT(lissom_value_tensor(results[1])->data == storage[1]);
  expect_elements(storage[1], (float[]){9, 36, 18, 45, 27, 54}, 6);
  free_both(results);
  free_both(inputs);
}

static void test_bad_runs(lissom_context* context) {
  lissom_value* inputs[2] = {matrix(subtrahend, 3, 2, NULL), matrix(minuend, 2, 3, NULL)};
  lissom_run_args args = arguments(inputs);
  lissom_value* results[2] = {NULL, NULL};
  FAILS(lissom_context_run(context, &args, results), "input \"b\" must have the shape");
  FAILS(lissom_context_run(context, NULL, results), "\"args\" is null");
  FAILS(lissom_context_run(context, &args, NULL), "\"results\" is null");
  args.input_count = 0;
  FAILS(lissom_context_run(context, &args, results), "is missing");
  EXPECT(results[0] == NULL && results[1] == NULL);
  free_both(inputs);
}

static void test_sequences_and_strings(lissom_context* context) {
  lissom_value* items[2] = {matrix(subtrahend, 1, 3, NULL), matrix(minuend, 2, 3, NULL)};
  lissom_value* inputs[2] = {NULL, matrix(minuend, 2, 3, NULL)};
  lissom_value* results[2];
  const lissom_run_args args = arguments(inputs);
  FAILS(lissom_context_run(context, &args, results), "input \"b\" (f32[n, 3]) is missing");

  OK(lissom_value_from_sequence((const lissom_value* const*)items, 2, &inputs[0]));
  free_both(items);
  EXPECT(lissom_value_is_sequence(inputs[0]) && lissom_value_tensor(inputs[0]) == NULL);
  EXPECT(lissom_value_item_count(inputs[0]) == 2 && lissom_value_item(inputs[0], 2) == NULL);
  EXPECT(lissom_value_tensor(lissom_value_item(inputs[0], 1))->data == minuend);
  FAILS(lissom_value_from_sequence(args.inputs, 1, results), "expected a tensor");
  FAILS(lissom_context_run(context, &args, results), "input \"b\" must be a tensor");
  lissom_value_free(inputs[0]);

  lissom_string word = {"word", 4};
  const DLTensor words = {&word, {kDLCPU, 0}, 0, {kDLOpaqueHandle, LISSOM_STRING_BITS, 1}};
  OK(lissom_value_from_tensor(&words, &inputs[0]));
  FAILS(lissom_context_run(context, &args, results), "must have the type f32, but has string");
  free_both(inputs);
}

static void test_bad_loads(const char* path) {
  lissom_options* options = NULL;
  lissom_model* model = NULL;
  FAILS(lissom_model_load("absent.lsm", NULL, &model), "absent.lsm");
  FAILS(lissom_model_load(NULL, NULL, &model), "\"path\" is null");
  OK(lissom_options_create(&options));
  OK(lissom_options_set(options, "device", "cuda"));
  FAILS(lissom_model_load(path, options, &model), "compiled for cpu");
  OK(lissom_options_set(options, "threads", "many"));
  FAILS(lissom_model_load(path, options, &model), "many");
  EXPECT(model == NULL);
  lissom_options_free(options);
}

static void test_devices(void) {
  size_t count = 0;
  lissom_device_info info = {sizeof info};
  OK(lissom_device_count(&count));
  OK(lissom_device_get(0, &info));
  EXPECT(strcmp(info.id, "cpu") == 0 && info.processors > 0);
  FAILS(lissom_device_get(count, &info), "no device");
}

static lissom_model* load_contents(const char* path) {
  static char contents[1 << 16];
  lissom_model* model = NULL;
  FILE* file = fopen(path, "rb");
  EXPECT(file != NULL);
  const size_t size = fread(contents + 1, 1, sizeof contents - 1, file);
  fclose(file);
  FAILS(lissom_model_load_bytes(contents + 1, size - 1, NULL, &model), "truncated");
  OK(lissom_model_load_bytes(contents + 1, size, NULL, &model));
  memset(contents, 0, sizeof contents);
  return model;
}

int main(int argc, char** argv) {
  lissom_model* model = NULL;
  lissom_context* context = NULL;
#ifdef WITH_COMPILER
  EXPECT(argc == 3);
  FAILS(lissom_model_compile_bytes("hello", 5, NULL, &model), "not an ONNX model");
  OK(lissom_model_compile(argv[2], NULL, &model));
  OK(lissom_model_save(model, argv[1]));
  lissom_model_free(model);
  model = load_contents(argv[1]);
#else
  EXPECT(argc == 2);
  lissom_model_free(load_contents(argv[1]));
  OK(lissom_model_load(argv[1], NULL, &model));
#endif
  test_description(model);
  OK(lissom_context_create(model, &context));
  lissom_model_free(model); /* The context keeps what it needs. */

  test_bad_runs(context);
  test_sequences_and_strings(context);
  test_owned_results_and_strided_input(context);
  test_longer_arguments(context);
  test_callers_buffers(context);
  test_callers_allocator(context);
  OK(lissom_context_synchronize(context));
  lissom_context_free(context);
  test_bad_loads(argv[1]);
  test_devices();
  return 0;
}
