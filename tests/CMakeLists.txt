find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the code under test, so they are compiled for a quick build.
add_compile_options(-O0)
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
link_libraries(GTest::gmock GTest::gtest)
dsec_precompile(dsec_test_headers <gmock/gmock.h> <gtest/gtest.h>)
# build/bin holds the programs alone.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Each label is also a target that builds its tests, such as unit-tests.
#   unit        needs no root and none of our programs; also runs under ASan and UBSan
#   concurrent  a unit test with threads; also runs under TSan
#   system      runs the programs in build/bin, or needs root
set(DSEC_TEST_LABELS unit concurrent system)
foreach(label ${DSEC_TEST_LABELS})
  add_custom_target(${label}-tests)
endforeach()

# Unlike the product, a test may include any header.
include_directories(${PROJECT_SOURCE_DIR})

# dsec_test_library(NAME SOURCES a.cc... LINKS target...)
function(dsec_test_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  target_precompile_headers(${name} REUSE_FROM ${DSEC_PRECOMPILED})
endfunction()

# dsec_test_program(NAME SOURCES a.cc... LINKS target...)
function(dsec_test_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS})
  target_precompile_headers(${name} REUSE_FROM ${DSEC_PRECOMPILED})
endfunction()

# dsec_test(NAME LABEL label SOURCES a_test.cc... [LINKS target...] [PROGRAMS target...]
#           [TIMEOUT seconds])
# PROGRAMS are those of ours that the tests run. Each case is a process, with TIMEOUT to finish.
function(dsec_test name)
  cmake_parse_arguments(ARG "" "LABEL;TIMEOUT" "SOURCES;LINKS;PROGRAMS" ${ARGN})
  if(NOT ARG_LABEL IN_LIST DSEC_TEST_LABELS OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${name} needs one LABEL of: ${DSEC_TEST_LABELS}")
  endif()
  if(NOT ARG_TIMEOUT)
    set(ARG_TIMEOUT 120)
  endif()
  dsec_test_program(${name} SOURCES ${ARG_SOURCES} LINKS dsec_test_support ${ARG_LINKS})
  if(ARG_PROGRAMS)
    add_dependencies(${name} ${ARG_PROGRAMS})
  endif()
  add_dependencies(${ARG_LABEL}-tests ${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT ${ARG_TIMEOUT})
endfunction()

add_subdirectory(support)
foreach(folder base layerstore builder fs launcher tools benchmarks release fuzz)
  add_subdirectory(${folder})
endforeach()
