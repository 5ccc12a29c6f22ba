dsec_folders(
  tree erofs tar sources export layer oci oci_export dockerfile)
