dsec_test(base_test LABEL concurrent SOURCES base_test.cc)

dsec_test(archive_test LABEL unit
  SOURCES archive_test.cc
  LINKS dsec_base_archive)
