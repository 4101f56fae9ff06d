/* Lissom's C API.
 *
 * liblissom has all of it; liblissom_runtime has all but the two functions that compile. Link one
 * of them, not both.
 *
 * A function that can fail returns NULL or an error, which the caller frees. What a function makes
 * belongs to the caller, and may be freed in any order. Every *_free takes NULL. Strings are UTF-8.
 *
 * Later versions only add to this API. A struct that begins with struct_size may gain members at
 * its end, so fill it with zeros first.
 */
#ifndef LISSOM_LISSOM_H_
#define LISSOM_LISSOM_H_

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LISSOM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

LISSOM_API const char* lissom_version(void);

/* Errors. */

typedef struct lissom_error lissom_error;

LISSOM_API const char* lissom_error_message(const lissom_error* error);
LISSOM_API void lissom_error_free(lissom_error* error);

/* Devices. */

typedef struct lissom_device_info {
  size_t struct_size; /* Set by the caller, to sizeof(lissom_device_info). */
  char id[32];        /* As the "device" option spells it: "cpu", "cuda:0". */
  char name[128];
  char target[32]; /* The best one to compile for. */
  int64_t processors;
  int64_t memory_bytes;
} lissom_device_info;

/* The CPU comes first. */
LISSOM_API lissom_error* lissom_device_count(size_t* count);
LISSOM_API lissom_error* lissom_device_get(size_t index, lissom_device_info* info);

/* Options, which docs/usage.md lists. The function that takes them refuses a bad key or value.
 * NULL stands for the defaults. */

typedef struct lissom_options lissom_options;

LISSOM_API lissom_error* lissom_options_create(lissom_options** options);
LISSOM_API lissom_error* lissom_options_set(lissom_options* options, const char* key,
                                            const char* value);
LISSOM_API void lissom_options_free(lissom_options* options);

/* Models. One is immutable, and threads may share it. */

typedef struct lissom_model lissom_model;

/* Compiles an .onnx or .lir file, or loads an .lsm file. With a "target" option, compiling and
 * saving need no such device. */
LISSOM_API lissom_error* lissom_model_compile(const char* path, const lissom_options* options,
                                              lissom_model** model);
/* The same for the contents of an .onnx or .lsm file, which are not needed afterwards. */
LISSOM_API lissom_error* lissom_model_compile_bytes(const void* bytes, size_t size,
                                                    const lissom_options* options,
                                                    lissom_model** model);
/* An .lsm file holds machine code: load only those that you would trust as a shared library. */
LISSOM_API lissom_error* lissom_model_load(const char* path, const lissom_options* options,
                                           lissom_model** model);
/* The same for its contents, which are copied. */
LISSOM_API lissom_error* lissom_model_load_bytes(const void* bytes, size_t size,
                                                 const lissom_options* options,
                                                 lissom_model** model);
LISSOM_API lissom_error* lissom_model_save(const lissom_model* model, const char* path);
LISSOM_API void lissom_model_free(lissom_model* model);

/* An input or an output. What it points to lives as long as the model. The type and the shape of a
 * sequence are those of its items. */
typedef struct lissom_port {
  size_t struct_size; /* Set by the caller, to sizeof(lissom_port). */
  const char* name;
  DLDataType dtype;
  int32_t rank;                /* -1 if it is not known. */
  const int64_t* shape;        /* -1 where the size is not a constant. */
  const char* const* formulas; /* For each axis: "3", "batch", "(height + 1)//2"; "?" for any. */
  bool is_sequence;
  bool is_optional; /* It may be absent. */
  bool has_default; /* An input that the model has a value for, which it takes if given none. */
  bool is_any;      /* It takes or gives any value, and the type and the shape say nothing. */
  bool is_cache;    /* A run with a state leaves it out. */
} lissom_port;

LISSOM_API DLDevice lissom_model_device(const lissom_model* model);
LISSOM_API const char* lissom_model_target(const lissom_model* model);
LISSOM_API size_t lissom_model_input_count(const lissom_model* model);
LISSOM_API size_t lissom_model_output_count(const lissom_model* model);
LISSOM_API size_t lissom_model_metadata_count(const lissom_model* model);
LISSOM_API lissom_error* lissom_model_input(const lissom_model* model, size_t index,
                                            lissom_port* port);
LISSOM_API lissom_error* lissom_model_output(const lissom_model* model, size_t index,
                                             lissom_port* port);
LISSOM_API lissom_error* lissom_model_metadata(const lissom_model* model, size_t index,
                                               const char** key, const char** value);

/* Values: what goes into a model and comes out of it.
 *
 * A value is a tensor or a sequence of tensors. An optional value that is absent is NULL.
 *
 * Elements of fewer than 8 bits (kDLInt and kDLUInt of 2 or 4, kDLFloat4_*, kDLFloat6_*) are never
 * packed: each takes the low bits of a byte whose other bits are zero, as in ml_dtypes. This is
 * what DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED says.
 *
 * A stream is a CUstream. NULL means none, so the default stream is LISSOM_DEFAULT_STREAM, as in
 * DLPack. The CPU ignores streams. */

#define LISSOM_DEFAULT_STREAM ((void*)1)

/* A tensor of strings is dense and on the host. Its type is {kDLOpaqueHandle, LISSOM_STRING_BITS,
 * 1}, and its elements are these. A zero follows each string of a result; an input needs none. */
typedef struct lissom_string {
  const char* data;
  size_t size;
} lissom_string;

#define LISSOM_STRING_BITS 128

typedef struct lissom_value lissom_value;

/* Borrows the tensor's elements, and copies its description. Only inputs on the host may have
 * strides other than the dense, row-major ones. */
LISSOM_API lissom_error* lissom_value_from_tensor(const DLTensor* tensor, lissom_value** value);
/* The items are tensors, whose elements it shares. */
LISSOM_API lissom_error* lissom_value_from_sequence(const lissom_value* const* items, size_t count,
                                                    lissom_value** value);
/* Lives as long as the value. Its strides are never NULL. NULL if the value is no tensor. */
LISSOM_API const DLTensor* lissom_value_tensor(const lissom_value* value);
LISSOM_API bool lissom_value_is_sequence(const lissom_value* value);
LISSOM_API size_t lissom_value_item_count(const lissom_value* value);
/* Lives as long as the sequence. NULL if there is no such item. */
LISSOM_API const lissom_value* lissom_value_item(const lissom_value* value, size_t index);
/* Shares the elements of a result: they stay until both the value and the tensor are gone. Work
 * queued on `stream` from now on sees them complete. */
LISSOM_API lissom_error* lissom_value_to_dlpack(const lissom_value* value, void* stream,
                                                DLManagedTensorVersioned** tensor);
LISSOM_API void lissom_value_free(lissom_value* value);

/* States: the caches of a decoder, on its device. See docs/decoding.md. A state serves one thread
 * at a time, with any context of its model, which it keeps alive. */

typedef struct lissom_state lissom_state;

/* Its first run makes room for at least `capacity` tokens, and later ones double that as needed. */
LISSOM_API lissom_error* lissom_state_create(const lissom_model* model, int64_t capacity,
                                             lissom_state** state);
/* A copy whose batch has these rows of the state's, or all of them if `rows` is NULL. */
LISSOM_API lissom_error* lissom_state_fork(const lissom_state* state, const int64_t* rows,
                                           size_t row_count, lissom_state** fork);
/* Keeps the first `length` tokens, and the cache of cross-attention. */
LISSOM_API lissom_error* lissom_state_truncate(lissom_state* state, int64_t length);
/* Forgets everything, and keeps its memory. */
LISSOM_API void lissom_state_reset(lissom_state* state);
LISSOM_API int64_t lissom_state_length(const lissom_state* state);
LISSOM_API int64_t lissom_state_capacity(const lissom_state* state);
LISSOM_API void lissom_state_free(lissom_state* state);

/* Running. A context holds one caller's working memory, and keeps its model alive. */

typedef struct lissom_context lissom_context;

/* Returns storage for the output at `index`, as `wanted` describes it, or NULL to fail the run. */
typedef void* (*lissom_allocator)(void* user_data, size_t index, const DLTensor* wanted);

typedef struct lissom_run_args {
  size_t struct_size; /* sizeof(lissom_run_args). */
  size_t input_count;
  const char* const* input_names;
  /* Those that are optional or have a default may be left out. */
  const lissom_value* const* inputs;

  /* Outputs go into these buffers, one for each in the model's order; or else into storage from
   * the allocator; or else into storage that the results own. New storage is on the GPU if any
   * input is. Buffers and allocators need every input and output to be a tensor of numbers. */
  const lissom_value* const* output_buffers;
  lissom_allocator allocator;
  void* allocator_data;

  /* With a stream, and all arrays on the GPU, the run is only queued there, and the results'
   * memory is later reused in that stream's order. Otherwise, or if the host steers the model by
   * its data, it is complete on return. */
  void* stream;

  /* The run appends its tokens to this state, if there is one. The ports that are caches are then
   * left out of the inputs, and are not counted among the results, buffers or allocator's indices.
   */
  lissom_state* state;
  bool last_token_only; /* With a state: outputs have only the last of the tokens. */

  /* If there is one, the calling thread asks it before the run begins, at each of the host's steps,
   * as in a loop, and before each kernel on a CPU. True fails the run. */
  bool (*should_stop)(void* user_data);
  void* should_stop_data;
} lissom_run_args;

typedef struct lissom_statistics {
  size_t struct_size; /* Set by the caller, to sizeof(lissom_statistics). */
  int64_t runs;
  int64_t shapes_prepared; /* Times that launches were worked out for new sizes. */
  int64_t graph_replays;   /* Times that launches went to a GPU as one CUDA graph. */
  int64_t library_calls;   /* Times that an offloaded region ran in its library. */
} lissom_statistics;

LISSOM_API lissom_error* lissom_context_create(const lissom_model* model, lissom_context** context);
/* `results` has room for each output, in the model's order. With output_buffers it is not used. */
LISSOM_API lissom_error* lissom_context_run(lissom_context* context, const lissom_run_args* args,
                                            lissom_value** results);
/* Waits for the queued runs, and reports an index out of range that one of them met. */
LISSOM_API lissom_error* lissom_context_synchronize(lissom_context* context);
LISSOM_API lissom_error* lissom_context_statistics(const lissom_context* context,
                                                   lissom_statistics* statistics);
LISSOM_API void lissom_context_free(lissom_context* context);

/* External functions, which models call by name: see docs/language.md. */

typedef struct lissom_results lissom_results;

/* All of it is on the host, is not to be written, and lives until the function returns. */
typedef struct lissom_call {
  size_t struct_size;
  size_t operand_count;
  const lissom_value* const* operands;
  size_t size_count;
  const int64_t* sizes;
  size_t text_count;
  const char* const* texts;
  size_t result_count;
} lissom_call;

/* Sets every result, or returns an error, which fails the run. It is called on the thread that runs
 * the model, and so by several at once. */
typedef lissom_error* (*lissom_function)(void* user_data, const lissom_call* call,
                                         lissom_results* results);

/* For all models, before a context is made for one that calls it. It replaces an earlier function
 * of that name, and NULL removes that. `user_data` must outlive the runs that may call it. */
LISSOM_API lissom_error* lissom_register_function(const char* name, lissom_function function,
                                                  void* user_data);
/* Copies the value, which is on the host. It must have the type that the call declares. */
LISSOM_API lissom_error* lissom_results_set(lissom_results* results, size_t index,
                                            const lissom_value* value);
/* For a function to return. */
LISSOM_API lissom_error* lissom_error_create(const char* message);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#endif /* LISSOM_LISSOM_H_ */
