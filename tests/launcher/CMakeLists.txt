dsec_test(launcher_test LABEL unit
  SOURCES accounts_test.cc process_spec_test.cc
  LINKS dsec_launcher)
dsec_test(placer_test LABEL unit
  SOURCES fleet/placer_test.cc
  LINKS dsec_placer)
dsec_test(stream_copy_test LABEL concurrent
  SOURCES stream_copy_test.cc
  LINKS dsec_launcher)
dsec_test(sandbox_test LABEL system
  SOURCES contents_test.cc doctor_test.cc isolation_test.cc lifetime_test.cc run_test.cc
          sandbox_fixture.cc streams_test.cc
  LINKS nlohmann_json::nlohmann_json
  PROGRAMS dsec dsecfsd mkdsec-layer)
add_subdirectory(http)
add_subdirectory(network)
add_subdirectory(cli)
add_subdirectory(vm/boot)
