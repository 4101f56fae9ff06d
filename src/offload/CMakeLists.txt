lissom_layer(offload DEPENDS onnx passes runtime)
