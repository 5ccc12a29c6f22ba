dsec_library(dsec_fake_kernel SOURCES fake_kernel.cc LINKS dsec_boot_files dsec_test_support)

dsec_test(boot_files_test LABEL concurrent
  SOURCES own_kernel_test.cc packaged_kernel_test.cc
  LINKS dsec_fake_kernel)
dsec_test(prepare_vm_test LABEL system
  SOURCES prepare_vm_test.cc
  LINKS dsec_fake_kernel
  PROGRAMS dsec dsec-server)
