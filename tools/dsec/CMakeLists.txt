# The shared libarchive would load a dozen more libraries at every start.
find_library(STATIC_LIBARCHIVE NAMES libarchive.a archive REQUIRED)

dsec_program(dsec
  SOURCES
    command_flags.cc commit.cc config.cc console.cc cp.cc create.cc doctor.cc drain.cc exec.cc
    fmt_library.cc fork.cc hand_over.cc log.cc main.cc move.cc network.cc nodes.cc pause.cc port.cc
    prepare_vm.cc profile.cc ps.cc resume.cc rm.cc run.cc sandbox_flags.cc serve.cc token.cc
    client/api.cc client/destination.cc client/event_stream.cc client/private_server.cc
    client/remote_command.cc client/sandboxes.cc client/tar.cc
  LINKS ${STATIC_LIBARCHIVE} dsec_boot_checks dsec_http dsec_launcher dsec_tools)

# Every sandbox starts this program, and loading the C++ libraries would be much of its time.
if(NOT DSEC_SANITIZE)
  target_link_options(dsec PRIVATE -static-libstdc++ -static-libgcc)
endif()
