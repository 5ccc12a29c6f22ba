dsec_module(
  INTERFACE backend.h container.h container_pool.h
  USES launcher/backends)
