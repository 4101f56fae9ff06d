lissom_layer(onnx DEPENDS interpret)
