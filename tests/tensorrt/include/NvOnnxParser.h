// The double's parser of ONNX.
#pragma once

#include "NvInfer.h"

#define NV_ONNX_PARSER_VERSION 100

namespace nvonnxparser {

class IParserError {
 public:
  virtual const char* desc() const = 0;
  virtual const char* nodeName() const = 0;

 protected:
  ~IParserError() = default;
};

class IParser {
 public:
  virtual ~IParser() = default;
  virtual bool parse(const void* bytes, size_t size) = 0;
  virtual int getNbErrors() const = 0;
  virtual const IParserError* getError(int index) const = 0;
};

}  // namespace nvonnxparser
