lissom_layer(emit DEPENDS kernel runtime)
