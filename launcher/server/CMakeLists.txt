dsec_precompile(dsec_server_headers <nlohmann/json.hpp>)

dsec_library(dsec_server
  SOURCES admission.cc command_routes.cc command_spec.cc command_table.cc commit.cc console_route.cc
          execution.cc faults.cc json.cc layer_tool.cc log_shelf.cc metrics.cc node_routes.cc projects.cc
          quotas.cc redactor.cc request.cc result.cc sandbox.cc sandbox_checks.cc
          sandbox_move.cc sandbox_routes.cc
          sandbox_spec.cc sandbox_table.cc server.cc timestamps.cc token.cc trajectory_log.cc
          transfer_routes.cc use_counts.cc
  LINKS dsec_backends dsec_http dsec_vm nlohmann_json::nlohmann_json PkgConfig::libcrypto
        PkgConfig::prometheus-cpp-core)

set(description ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${description})
file(READ ${description} text)
file(CONFIGURE OUTPUT generated/openapi.inc CONTENT "R\"openapi(@text@)openapi\"\n" @ONLY)
target_include_directories(dsec_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_source_files_properties(node_routes.cc PROPERTIES
  COMPILE_DEFINITIONS DSEC_VERSION="${PROJECT_VERSION}")
