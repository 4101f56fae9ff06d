lissom_layer(passes DEPENDS interpret)
