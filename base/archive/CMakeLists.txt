dsec_module(
  INTERFACE archive.h archive_input.h pack_directory.h
  USES base
  LINKS ${LIBARCHIVE})
