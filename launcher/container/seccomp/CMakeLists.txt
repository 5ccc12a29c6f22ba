# The build compiles the filter, so that starting a container needs no libseccomp.
dsec_program(seccomp_rules
  USES layerstore/core
  LINKS PkgConfig::libseccomp)
set(generated ${PROJECT_BINARY_DIR}/generated)
set_target_properties(seccomp_rules PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/seccomp_filter.inc DEPENDS seccomp_rules
  COMMAND seccomp_rules ${generated}/seccomp_filter.inc)
add_custom_target(seccomp-filter DEPENDS ${generated}/seccomp_filter.inc)
add_dependencies(generated-headers seccomp-filter)
