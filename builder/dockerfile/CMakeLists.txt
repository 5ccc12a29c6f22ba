set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE build_network.h buildah.h dockerfile_importer.h
  USES builder/oci_export)
