dsec_library(dsec_shaped_store
  SOURCES file_response.cc shaped_store.cc
  LINKS dsec_base)

# It links no part of the product, which it drives through the programs alone.
dsec_library(dsec_benchmarks
  SOURCES archives.cc chart.cc chroot.cc http_client.cc measure.cc node.cc plan.cc report.cc
          run_options.cc sample.cc session.cc variants.cc ways.cc workload.cc
  LINKS dsec_shaped_store dsec_tools PkgConfig::libarchive PkgConfig::libcurl)

dsec_program(dsec-bench
  SOURCES main.cc compare_command.cc reference_command.cc serve_command.cc
          build_suite.cc burst_suite.cc cold_suite.cc nydus_suite.cc paper_suite.cc
          scale_suite.cc variant_suite.cc warm_suite.cc
  LINKS dsec_benchmarks)
