dsec_module(
  INTERFACE archive.h archive_input.h pack_directory.h
  USES base)

# A program gets the shared libarchive, unless it sets the property DSEC_STATIC_LIBARCHIVE in order
# to start faster. The choice is made here so that libarchive follows this module on the link line.
set(is_static $<BOOL:$<TARGET_PROPERTY:DSEC_STATIC_LIBARCHIVE>>)
target_link_libraries(${module} INTERFACE
  $<IF:${is_static},${STATIC_LIBARCHIVE},PkgConfig::libarchive> $<${is_static}:${STATIC_LIBACL}>)
