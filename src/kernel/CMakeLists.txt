lissom_layer(kernel DEPENDS dim)
