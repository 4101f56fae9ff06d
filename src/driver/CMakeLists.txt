lissom_layer(driver DEPENDS offload schedule emit plan)
