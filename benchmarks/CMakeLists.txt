# The servers in stores/ are timed, so they are fully optimised. The rest mostly waits for other
# programs, and is compiled for a quick build. Clang wants the precompiled headers' own level.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-O1>)
set(DSEC_PRECOMPILED dsec_json_headers)

dsec_folders(
  stores harness baselines suites/soak suites suites/build suites/server suites/start suites/store
  suites/fleet)

dsec_program(dsec-bench
  USES benchmarks/suites/build benchmarks/suites/fleet benchmarks/suites/server
       benchmarks/suites/soak benchmarks/suites/start benchmarks/suites/store)
