// TensorRT's headers include this one of CUDA's for two handles. With them declared here, a module
// builds without the toolkit.
#pragma once

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
