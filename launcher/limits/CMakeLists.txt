dsec_module(
  INTERFACE cgroup.h cgroup_tree.h disk.h disk_guard.h disk_image.h limits.h load.h stall_sampler.h
            store_time.h
  USES fs/client)
