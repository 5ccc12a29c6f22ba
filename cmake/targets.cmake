# How a folder declares its libraries and programs.

# The folders whose headers each folder may include. Dependencies point down, never up.
set(DSEC_BELOW_base base)
set(DSEC_BELOW_layerstore layerstore ${DSEC_BELOW_base})
set(DSEC_BELOW_builder builder ${DSEC_BELOW_layerstore})
set(DSEC_BELOW_fs fs ${DSEC_BELOW_layerstore})
set(DSEC_BELOW_launcher launcher builder ${DSEC_BELOW_fs})
set(DSEC_BELOW_tools tools ${DSEC_BELOW_launcher})
set(DSEC_BELOW_benchmarks benchmarks ${DSEC_BELOW_tools})
set(DSEC_BELOW_tests tests ${DSEC_BELOW_benchmarks})

# Gives `target` an include directory with links to the allowed folders alone, so that an include
# which points up does not compile.
function(dsec_limit_includes target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX REPLACE "/.*" "" folder ${folder})
  set(view ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${view})
  foreach(allowed ${DSEC_BELOW_${folder}})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${allowed} ${view}/${allowed} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PRIVATE ${view})
endfunction()

# dsec_library(NAME SOURCES a.cc... LINKS target...)
function(dsec_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  dsec_limit_includes(${name})
  target_precompile_headers(${name} REUSE_FROM ${DSEC_PRECOMPILED})
endfunction()

# dsec_program(NAME SOURCES a.cc... LINKS target...)
function(dsec_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS})
  dsec_limit_includes(${name})
  target_precompile_headers(${name} REUSE_FROM ${DSEC_PRECOMPILED})
endfunction()
