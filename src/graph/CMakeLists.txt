lissom_layer(graph DEPENDS kernel)
