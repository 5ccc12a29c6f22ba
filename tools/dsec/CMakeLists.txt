dsec_program(dsec
  SOURCES config.cc doctor.cc fmt_library.cc main.cc profile.cc run.cc sandbox_flags.cc serve.cc
  LINKS dsec_launcher dsec_tools)

# Every sandbox starts this program, and loading the C++ libraries would be much of its time.
if(NOT DSEC_SANITIZE)
  target_link_options(dsec PRIVATE -static-libstdc++ -static-libgcc)
endif()
