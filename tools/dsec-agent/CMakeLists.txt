# The agent is linked statically for two reasons. It runs where the host's libraries are not
# visible, and each sandbox would need its own copy of every page that dynamic loading dirties.
if(DSEC_SANITIZE)
  return()
endif()
add_executable(dsec-agent ../dsec/fmt_library.cc)
dsec_compile_folder(dsec-agent)
target_compile_definitions(dsec-agent PRIVATE
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)

# Link the modules as plain files, because their CMake targets would pull in shared libraries.
dsec_module_targets(modules launcher/backends/vm/guest launcher/backends/vm/jail launcher/container
                    launcher/agent launcher/limits fs/client layerstore/core base/archive base)
foreach(module ${modules})
  add_dependencies(dsec-agent ${module})
  target_include_directories(dsec-agent PRIVATE
    $<TARGET_PROPERTY:${module},INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(dsec-agent PRIVATE $<TARGET_FILE:${module}>)
endforeach()
target_link_libraries(dsec-agent PRIVATE -static archive acl xxhash Threads::Threads)
