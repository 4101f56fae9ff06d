// The double's classes for building.
#pragma once

#include "NvInferRuntime.h"

namespace nvinfer1 {

enum class NetworkDefinitionCreationFlag { kSTRONGLY_TYPED = 20 };
enum class BuilderFlag { kTF32 = 20 };
enum class MemoryPoolType { kWORKSPACE = 20 };

class ITensor {
 public:
  virtual const char* getName() const = 0;
  virtual Dims getDimensions() const = 0;
  virtual bool isShapeTensor() const = 0;

 protected:
  ~ITensor() = default;
};

class INetworkDefinition {
 public:
  virtual ~INetworkDefinition() = default;
  virtual int32_t getNbInputs() const = 0;
  virtual const ITensor* getInput(int32_t index) const = 0;
};

class IOptimizationProfile {
 public:
  virtual bool setDimensions(const char* name, OptProfileSelector selector, const Dims& dims) = 0;
  virtual Dims getDimensions(const char* name, OptProfileSelector selector) const = 0;
  virtual bool setShapeValuesV2(const char* name, OptProfileSelector selector,
                                const int64_t* values, int32_t count) = 0;
  virtual const int64_t* getShapeValuesV2(const char* name, OptProfileSelector selector) const = 0;
  virtual bool isValid() const = 0;

 protected:
  ~IOptimizationProfile() = default;
};

class IBuilderConfig {
 public:
  virtual ~IBuilderConfig() = default;
  virtual void clearFlag(BuilderFlag flag) = 0;
  virtual void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) = 0;
  virtual int32_t addOptimizationProfile(const IOptimizationProfile* profile) = 0;
};

class IHostMemory {
 public:
  virtual ~IHostMemory() = default;
  virtual const void* data() const = 0;
  virtual size_t size() const = 0;
};

class IBuilder {
 public:
  virtual ~IBuilder() = default;
  virtual INetworkDefinition* createNetworkV2(uint32_t flags) = 0;
  virtual IBuilderConfig* createBuilderConfig() = 0;
  virtual IOptimizationProfile* createOptimizationProfile() = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                              IBuilderConfig& config) = 0;
};

}  // namespace nvinfer1
