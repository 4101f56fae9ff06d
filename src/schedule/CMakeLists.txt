lissom_layer(schedule DEPENDS text passes)
