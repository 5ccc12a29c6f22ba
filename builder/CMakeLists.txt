dsec_library(dsec_builder
  SOURCES
    disk_reader.cc image_source.cc overlay_marks.cc source_rules.cc upper_source.cc
    archive_reader.cc build.cc byte_stream.cc chunker.cc content_writer.cc directory_source.cc erofs_inode.cc
    erofs_writer.cc file_tree.cc pack_writer.cc tar_acl.cc tar_source.cc
    lower_tree.cc oci/collapse.cc oci/conversions.cc oci/importer.cc
    export_erofs.cc export_tar.cc output_file.cc tar_header.cc
  LINKS dsec_layerstore PkgConfig::libarchive PkgConfig::libisal)

add_subdirectory(oci)
