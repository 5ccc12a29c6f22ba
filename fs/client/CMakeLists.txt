# `dsec` links this module, so it must call neither libcurl, RocksDB nor libfuse.
dsec_module(
  INTERFACE environment_mount.h hold.h layer_devices.h node_checks.h node_client.h node_root.h
            overlay.h protocol.h read_report.h
  USES layerstore/records)
