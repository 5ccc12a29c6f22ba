dsec_module(
  INTERFACE backend.h node_layers.h warm_pool.h
  USES launcher/container launcher/network)
