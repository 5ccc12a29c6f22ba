# It is linked statically: it runs where the host's libraries are out of sight, and each sandbox
# has a copy of every page that loading them would dirty.
if(DSEC_SANITIZE)
  return()
endif()
add_executable(dsec-agent ../dsec/fmt_library.cc)
dsec_compile_folder(dsec-agent)
target_compile_definitions(dsec-agent PRIVATE
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)

# As plain files, since the modules' targets would bring shared libraries along.
dsec_module_targets(modules launcher/backends/vm/guest launcher/backends/vm/jail launcher/container
                    launcher/agent launcher/limits fs/client layerstore/core base/archive base)
foreach(module ${modules})
  add_dependencies(dsec-agent ${module})
  target_include_directories(dsec-agent PRIVATE
    $<TARGET_PROPERTY:${module},INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(dsec-agent PRIVATE $<TARGET_FILE:${module}>)
endforeach()
target_link_libraries(dsec-agent PRIVATE -static archive acl xxhash Threads::Threads)
