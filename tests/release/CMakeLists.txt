dsec_test(release_test LABEL system
  SOURCES compatibility_test.cc install_test.cc
  LINKS nlohmann_json::nlohmann_json
  PROGRAMS manuals
  TIMEOUT 300)
target_compile_definitions(release_test PRIVATE DSEC_CHECKOUT="${PROJECT_SOURCE_DIR}")
