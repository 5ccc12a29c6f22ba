dsec_folders(
  common mount.dsec dsec-sync dsec/run dsec dsec/client dsec/commands dsecfsd mkdsec-layer
  dsec-agent dsec-server dsec-snapshotter)
