# It is linked statically: it runs where the host's libraries are out of sight, and each sandbox
# has a copy of every page that loading them would dirty.
if(DSEC_SANITIZE)
  return()
endif()
set(ours dsec_guest dsec_jail dsec_agent dsec_launcher dsec_fs_client dsec_format dsec_base)
list(TRANSFORM ours REPLACE "(.+)" "$<TARGET_FILE:\\1>" OUTPUT_VARIABLE archives)
dsec_program(dsec-agent
  SOURCES main.cc ../dsec/fmt_library.cc
  LINKS -static ${archives} archive acl xxhash Threads::Threads)
target_compile_definitions(dsec-agent PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)
add_dependencies(dsec-agent ${ours})
