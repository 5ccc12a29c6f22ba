dsec_module(
  INTERFACE archive_reader.h byte_stream.h tar_end.h tar_header.h tar_reader.h
  USES base/archive builder/tree
  LINKS ${LIBARCHIVE_WITH_FILTERS} PkgConfig::libisal)
