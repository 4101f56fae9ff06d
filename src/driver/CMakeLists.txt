lissom_layer(driver DEPENDS onnx passes schedule emit plan)
