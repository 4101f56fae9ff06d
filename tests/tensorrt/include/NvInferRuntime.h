// The double's classes for running: the part of TensorRT's interface that the module calls, as
// plain virtual functions. It is not binary compatible with TensorRT, and its minor version is
// higher than any real one, so a module that is compiled against it refuses every real library.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef TRT_MAJOR_RTX
#define NV_TENSORRT_MAJOR 1
#else
#define NV_TENSORRT_MAJOR 11
#endif
#define NV_TENSORRT_MINOR 99
#define NV_TENSORRT_PATCH 0
#define NV_TENSORRT_BUILD 0
#define NV_TENSORRT_VERSION (NV_TENSORRT_MAJOR * 10000 + NV_TENSORRT_MINOR * 100)

using cudaStream_t = struct CUstream_st*;

namespace nvinfer1 {

// No number is TensorRT's own, or 0, so only names work.
enum class DataType { kBOOL = 20, kINT8, kUINT8, kINT32, kINT64, kHALF, kBF16, kFLOAT, kFP8 };
enum class TensorIOMode { kINPUT = 20, kOUTPUT };
enum class TensorLocation { kHOST = 20, kDEVICE };
enum class OptProfileSelector { kMAX = 20, kMIN, kOPT };
enum class ExecutionContextAllocationStrategy { kSTATIC = 20, kUSER_MANAGED };

struct Dims {
  int32_t nbDims;
  int64_t d[8];
};

class ILogger {
 public:
  enum class Severity { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };

  virtual ~ILogger() = default;
  virtual void log(Severity severity, const char* message) noexcept = 0;
};

class IExecutionContext {
 public:
  virtual ~IExecutionContext() = default;
  virtual bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) = 0;
  virtual bool setInputShape(const char* name, const Dims& dims) = 0;
  virtual bool setTensorAddress(const char* name, void* address) = 0;
  virtual int32_t inferShapes(int32_t most_names, const char** names) = 0;
  virtual Dims getTensorShape(const char* name) const = 0;
  virtual size_t updateDeviceMemorySizeForShapes() = 0;
  virtual void setDeviceMemoryV2(void* memory, int64_t bytes) = 0;
  virtual bool enqueueV3(cudaStream_t stream) = 0;
};

class IRuntimeCache {
 public:
  virtual ~IRuntimeCache() = default;
};

class IRuntimeConfig {
 public:
  virtual ~IRuntimeConfig() = default;
  virtual void setExecutionContextAllocationStrategy(ExecutionContextAllocationStrategy how) = 0;
  virtual IRuntimeCache* createRuntimeCache() const = 0;
  virtual bool setRuntimeCache(const IRuntimeCache& cache) = 0;
};

class ICudaEngine {
 public:
  virtual ~ICudaEngine() = default;
  virtual int32_t getNbIOTensors() const = 0;
  virtual const char* getIOTensorName(int32_t index) const = 0;
  virtual TensorIOMode getTensorIOMode(const char* name) const = 0;
  virtual TensorLocation getTensorLocation(const char* name) const = 0;
  virtual DataType getTensorDataType(const char* name) const = 0;
  virtual IRuntimeConfig* createRuntimeConfig() = 0;
  virtual IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy how) = 0;
  virtual IExecutionContext* createExecutionContext(IRuntimeConfig* config) = 0;
};

class IRuntime {
 public:
  virtual ~IRuntime() = default;
  virtual ICudaEngine* deserializeCudaEngine(const void* bytes, size_t size) = 0;
};

}  // namespace nvinfer1
