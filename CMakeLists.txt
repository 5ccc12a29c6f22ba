cmake_minimum_required(VERSION 3.25)

find_program(CCACHE ccache)
if(CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${CMAKE_CURRENT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

project(DSec VERSION 0.1.0 LANGUAGES CXX)

option(DSEC_TESTS "Build the tests" OFF)
set(DSEC_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined or thread")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/precompiled.cmake)
include(cmake/targets.cmake)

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
