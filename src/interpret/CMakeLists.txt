lissom_layer(interpret DEPENDS graph)
