cmake_minimum_required(VERSION 3.25)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

project(DSec VERSION 0.1.0 LANGUAGES CXX)

# Most of a file's time goes to the templates that its neighbours need too, so a target's files are
# compiled in batches. Their file-local names must therefore differ.
option(CMAKE_UNITY_BUILD "Compile files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

option(DSEC_TESTS "Build the tests" OFF)
set(DSEC_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/precompiled.cmake)
include(cmake/targets.cmake)

dsec_precompile(dsec_json_headers <nlohmann/json.hpp>)
dsec_precompile(dsec_headers)

add_subdirectory(base)
add_subdirectory(layerstore)
add_subdirectory(builder)
add_subdirectory(fs)
add_subdirectory(launcher)
add_subdirectory(tools)
add_subdirectory(benchmarks)
add_subdirectory(packaging)

if(DSEC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
