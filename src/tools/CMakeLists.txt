lissom_layer(tools DEPENDS driver)
