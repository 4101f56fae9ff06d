lissom_layer(runtime DEPENDS dim)
