set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE failed_downloads.h request.h server.h token.h
  USES launcher/backends/fncall launcher/backends/vm launcher/runtime)

set(description ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${description})
file(READ ${description} text)
file(CONFIGURE OUTPUT generated/openapi.inc CONTENT "R\"openapi(@text@)openapi\"\n" @ONLY)
target_include_directories(${module} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_source_files_properties(node_routes.cc PROPERTIES
  COMPILE_DEFINITIONS DSEC_VERSION="${PROJECT_VERSION}")
