dsec_folders(
  common mount.dsec dsec-sync dsec/client dsec dsecfsd mkdsec-layer dsec-agent dsec-server)
