lissom_layer(text DEPENDS graph)
