# The servers in stores/ are timed, so they are fully optimised. The rest mostly waits for other
# programs, and is compiled for a quick build. At any level but -O2, or with Clang, the level must be
# that of the precompiled headers.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_FLAGS_RELEASE STREQUAL -O2)
  set(timed_options -O2)
  add_compile_options(-O1)
endif()
set(DSEC_PRECOMPILED dsec_json_headers)

dsec_folders(
  stores harness baselines suites/soak suites suites/build suites/server suites/start suites/store
  suites/fleet suites/engines suites/tasks)

dsec_program(dsec-bench
  USES benchmarks/suites/build benchmarks/suites/engines
       benchmarks/suites/fleet benchmarks/suites/server
       benchmarks/suites/soak benchmarks/suites/start benchmarks/suites/store benchmarks/suites/tasks layerstore/read)
