dsec_library(dsec_shaped_store
  SOURCES file_response.cc loopback.cc s3_server.cc shaped_link.cc shaped_store.cc
  LINKS dsec_base)

# The rest only starts programs and waits for them, so it is compiled for a quick build.
# It drives the product through its programs and its API alone.
dsec_library(dsec_benchmarks
  SOURCES archives.cc census.cc chart.cc chroot.cc http_client.cc measure.cc node.cc plan.cc
          report.cc run_options.cc runc.cc sample.cc server.cc session.cc trial_store.cc variants.cc
          ways.cc workload.cc
  LINKS dsec_http dsec_launcher dsec_shaped_store dsec_tools PkgConfig::libarchive PkgConfig::libcurl)

dsec_program(dsec-bench
  SOURCES main.cc check_store_command.cc compare_command.cc reference_command.cc serve_command.cc
          ageing_suite.cc build_suite.cc burst_suite.cc cold_suite.cc dedup_suite.cc nydus_suite.cc
          paper_suite.cc scale_suite.cc sync_suite.cc variant_suite.cc warm_suite.cc
          api_suite.cc cycle_suite.cc density_suite.cc latency_suite.cc vm_suite.cc
          fleet_simulation.cc fleet_suite.cc simulation_suite.cc
          soak_command.cc cache_soak.cc corruption_soak.cc kill_soak.cc mount_soak.cc seeded_layer.cc
  LINKS dsec_benchmarks dsec_layerstore dsec_placer)

# They mostly wait for other programs. Clang wants the precompiled headers' own level.
foreach(target dsec_benchmarks dsec-bench)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-O1>)
endforeach()
