dsec_test(base_test LABEL concurrent SOURCES base_test.cc)
