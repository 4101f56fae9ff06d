lissom_layer(dim DEPENDS base)
