dsec_module(
  INTERFACE agent_init.h container_init.h file_tree.h init_steps.h protocol.h spawner.h
            system_settings.h
  USES launcher/agent)
add_dependencies(${module} seccomp-filter)
target_include_directories(${module} PRIVATE ${PROJECT_BINARY_DIR}/generated)
