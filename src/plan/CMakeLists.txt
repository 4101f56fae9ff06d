lissom_layer(plan DEPENDS graph runtime)
