# The filter is compiled here, so that starting a container needs no libseccomp.
dsec_program(seccomp_rules SOURCES container/seccomp_rules.cc LINKS dsec_base PkgConfig::libseccomp)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_target_properties(seccomp_rules PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/seccomp_filter.inc DEPENDS seccomp_rules
  COMMAND setarch --addr-no-randomize $<TARGET_FILE:seccomp_rules> ${generated}/seccomp_filter.inc)
add_custom_target(seccomp-filter DEPENDS ${generated}/seccomp_filter.inc)
add_dependencies(generated-headers seccomp-filter)

# Containers, and one in the foreground for `dsec run`.
dsec_library(dsec_launcher
  SOURCES accounts.cc foreground.cc host_checks.cc process_spec.cc run.cc stream_copy.cc
          system_settings.cc terminal.cc ulimits.cc
          agent/execute.cc container/bare_container.cc container/command.cc container/confine.cc
          container/container.cc container/file_tree.cc container/init.cc container/init_steps.cc
          container/protocol.cc limits/cgroup_tree.cc limits/disk.cc limits/disk_image.cc
          ${generated}/seccomp_filter.inc
  LINKS dsec_base dsec_fs_client)
target_include_directories(dsec_launcher PRIVATE ${generated})

# What runs inside a sandbox.
dsec_library(dsec_agent
  SOURCES agent/agent.cc agent/channel.cc agent/directory_transfer.cc agent/file_transfer.cc
          agent/child.cc agent/job.cc agent/limit_watch.cc agent/nursery.cc agent/output_log.cc agent/session.cc
          agent/replace_file.cc agent/shell_orders.cc agent/tasks.cc container/agent_init.cc container/spawner.cc limits/cgroup.cc
  LINKS dsec_launcher PkgConfig::libarchive)

dsec_library(dsec_backends
  SOURCES agent/link.cc agent/task.cc container/backend.cc container/cell.cc
          container/cell_pool.cc fncall_backend.cc limits/disk_guard.cc limits/limits.cc
          node_layers.cc
  LINKS dsec_agent dsec_layerstore dsec_network)

add_subdirectory(guest)
add_subdirectory(http)
add_subdirectory(network)
add_subdirectory(server)
add_subdirectory(vm)
add_subdirectory(fleet)
