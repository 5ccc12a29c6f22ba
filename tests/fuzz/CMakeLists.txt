set(sources image_target.cc main.cc object_targets.cc)

if(NOT DSEC_SANITIZE MATCHES fuzzer)
  # Only so that lint knows how to read them. `tools/dev fuzz` builds the program.
  dsec_library(dsec_fuzz_targets SOURCES ${sources} LINKS dsec_builder)
  set_target_properties(dsec_fuzz_targets PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

# The parsers and their writers alone: the whole libraries would take several times as long.
set(under_test
  base/error.cc base/text.cc base/units.cc builder/erofs_inode.cc builder/erofs_writer.cc
  layerstore/chunk_codec.cc layerstore/chunk_list.cc layerstore/codec.cc layerstore/digest.cc
  layerstore/environment.cc layerstore/erofs_reader.cc layerstore/locations.cc
  layerstore/manifest.cc layerstore/merge.cc layerstore/names.cc layerstore/pack.cc
  layerstore/profile.cc layerstore/refs.cc layerstore/sha256.cc)
list(TRANSFORM under_test PREPEND ${PROJECT_SOURCE_DIR}/)
dsec_program(fuzz_parsers
  SOURCES ${sources} ${under_test}
  LINKS fmt::fmt PkgConfig::libcrypto PkgConfig::libxxhash PkgConfig::libzstd)
target_compile_options(fuzz_parsers PRIVATE -O1)
# What those files call in others is never reached, and is dropped with its callers.
target_link_options(fuzz_parsers PRIVATE -Wl,-z,start-stop-gc)
