dsec_test(launcher_test LABEL unit
  SOURCES agent/accounts_test.cc agent/process_spec_test.cc
  LINKS dsec_launcher_agent)
dsec_test(placer_test LABEL unit
  SOURCES fleet/placer_test.cc
  LINKS dsec_launcher_fleet_placer)
dsec_test(sandbox_test LABEL system
  SOURCES container/contents_test.cc run/doctor_test.cc container/isolation_test.cc run/lifetime_test.cc run/run_test.cc
          sandbox_fixture.cc run/streams_test.cc
  LINKS nlohmann_json::nlohmann_json
  PROGRAMS dsec dsecfsd mkdsec-layer)
dsec_test(http_test LABEL concurrent
  SOURCES http/client_test.cc http/server_test.cc http/test_server.cc http/tls_test.cc
  LINKS dsec_launcher_http)
dsec_test(network_rule_test LABEL unit
  SOURCES network/rule_test.cc
  LINKS dsec_launcher_network)
dsec_test(network_test LABEL system
  SOURCES network/network_test.cc network/test_network.cc
  LINKS dsec_launcher_network)

dsec_test_library(dsec_fake_kernel SOURCES backends/vm/fake_kernel.cc LINKS dsec_launcher_backends_vm_boot dsec_test_support)
dsec_test(boot_files_test LABEL concurrent
  SOURCES backends/vm/own_kernel_test.cc backends/vm/packaged_kernel_test.cc
  LINKS dsec_fake_kernel)
dsec_test(prepare_vm_test LABEL system
  SOURCES backends/vm/prepare_vm_test.cc
  LINKS dsec_fake_kernel
  PROGRAMS dsec dsec-server)
dsec_test(qemu_test LABEL system
  SOURCES backends/vm/identity_test.cc backends/vm/monitor_test.cc
  LINKS dsec_launcher_backends_vm)
