dsec_library(dsec_builder
  SOURCES
    archive_reader.cc borrowed_chunks.cc build.cc byte_stream.cc chunker.cc content_writer.cc directory_source.cc
    disk_reader.cc erofs_inode.cc erofs_writer.cc exclusions.cc export_erofs.cc export_tar.cc file_tree.cc
    image_source.cc lower_tree.cc oci/collapse.cc oci/conversions.cc oci/importer.cc output_file.cc
    overlay_marks.cc path_selection.cc source_rules.cc spooled_tar.cc tar_acl.cc tar_end.cc tar_header.cc
    tar_reader.cc tar_source.cc upper_source.cc
  LINKS dsec_dedup PkgConfig::libarchive PkgConfig::libisal)

add_subdirectory(oci)
