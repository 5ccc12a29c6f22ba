dsec_folders(
  core format backends records read publish dedup gc sync verify)
