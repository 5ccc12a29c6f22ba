set(sources image_target.cc main.cc object_targets.cc)

if(NOT DSEC_SANITIZE MATCHES fuzzer)
  # Only so that lint knows how to read them. `tools/dev fuzz` builds the program.
  dsec_test_library(dsec_fuzz_targets SOURCES ${sources} LINKS dsec_builder_layer dsec_builder_export)
  set_target_properties(dsec_fuzz_targets PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

# The parsers and their writers alone: the whole libraries would take several times as long.
set(under_test
  base/error.cc base/text.cc base/units.cc builder/erofs/erofs_inode.cc builder/erofs/erofs_writer.cc
  layerstore/format/chunk_codec.cc layerstore/format/chunk_list.cc layerstore/core/codec.cc layerstore/core/digest.cc
  layerstore/core/environment.cc layerstore/format/erofs_reader.cc layerstore/format/locations.cc
  layerstore/format/manifest.cc layerstore/format/merge.cc layerstore/core/names.cc layerstore/format/pack.cc
  layerstore/format/profile.cc layerstore/read/refs.cc layerstore/format/sha256.cc)
list(TRANSFORM under_test PREPEND ${PROJECT_SOURCE_DIR}/)
dsec_test_program(fuzz_parsers
  SOURCES ${sources} ${under_test}
  LINKS fmt::fmt PkgConfig::libcrypto PkgConfig::libxxhash PkgConfig::libzstd)
target_compile_options(fuzz_parsers PRIVATE -O1)
# What those files call in others is never reached, and is dropped with its callers. Only
# GNU's linker accepts that.
target_link_options(fuzz_parsers PRIVATE -fuse-ld=bfd -Wl,-z,start-stop-gc)
