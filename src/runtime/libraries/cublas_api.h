// The part of cuBLASLt that we use, which is the same in CUDA 12 and 13. Declaring it here lets
// Lissom build without its headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace lissom::runtime::libraries::cublas {

using Handle = void*;

enum class DataType : int32_t { F32 = 0, F16 = 2, BF16 = 14 };
enum class ComputeType : int32_t { F32 = 68, Tf32 = 77 };
enum class MatmulAttribute : int32_t { TransposeA = 3, Epilogue = 7, Bias = 8 };
enum class LayoutAttribute : int32_t { BatchCount = 5, BatchStride = 6 };
enum class Preference : int32_t { MostWorkspaceBytes = 1, ReductionSchemes = 3 };

inline constexpr int32_t kTransposed = 1;
inline constexpr uint32_t kReductionInComputeType = 2;
// An epilogue is the sum of its parts.
inline constexpr uint32_t kNoEpilogue = 1;
inline constexpr uint32_t kRelu = 2;
inline constexpr uint32_t kBias = 4;
inline constexpr uint32_t kGelu = 32;

struct Heuristic {
  std::array<uint64_t, 8> algorithm{};
  size_t workspace_bytes = 0;
  int32_t status = 0;
  float waves = 0;
  std::array<int32_t, 4> reserved{};
};

// Both throw an Error that gives the cause.
void* find_symbol(const char* name);
void check(int status, const char* call);

template <class... Arguments>
struct Function {
  const char* name;
  int (*unchecked)(Arguments...) = reinterpret_cast<int (*)(Arguments...)>(find_symbol(name));

  void operator()(Arguments... arguments) const { check(unchecked(arguments...), name); }
};

struct Api {
  Function<Handle*> create{"cublasLtCreate"};
  Function<Handle*, ComputeType, DataType> create_matmul{"cublasLtMatmulDescCreate"};
  Function<Handle, MatmulAttribute, const void*, size_t> set_matmul{
      "cublasLtMatmulDescSetAttribute"};
  Function<Handle> destroy_matmul{"cublasLtMatmulDescDestroy"};
  Function<Handle*, DataType, uint64_t, uint64_t, int64_t> create_layout{
      "cublasLtMatrixLayoutCreate"};
  Function<Handle, LayoutAttribute, const void*, size_t> set_layout{
      "cublasLtMatrixLayoutSetAttribute"};
  Function<Handle> destroy_layout{"cublasLtMatrixLayoutDestroy"};
  Function<Handle*> create_preference{"cublasLtMatmulPreferenceCreate"};
  Function<Handle, Preference, const void*, size_t> set_preference{
      "cublasLtMatmulPreferenceSetAttribute"};
  Function<Handle> destroy_preference{"cublasLtMatmulPreferenceDestroy"};
  Function<Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Heuristic*, int*> choose{
      "cublasLtMatmulAlgoGetHeuristic"};
  Function<Handle, Handle, const float*, const void*, Handle, const void*, Handle, const float*,
           const void*, Handle, void*, Handle, const void*, void*, size_t, Handle>
      multiply{"cublasLtMatmul"};
};

// Opens the library when first called. Throws an Error if it cannot.
const Api& api();

// One for each GPU, whose context must be current. It lives as long as the process, as that does.
Handle handle_for(int device_index);

}  // namespace lissom::runtime::libraries::cublas
