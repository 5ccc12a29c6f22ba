# What `dsec doctor` needs, apart from the libraries that would slow the start of `dsec`.
dsec_library(dsec_boot_checks
  SOURCES boot_checks.cc kernel_record.cc
  LINKS dsec_base nlohmann_json::nlohmann_json)

dsec_library(dsec_boot_files
  SOURCES boot_cache.cc boot_files.cc decompress.cc drivers.cc elf.cc initramfs.cc kernel.cc
          kernel_image.cc kernel_package.cc untrusted_tree.cc
  LINKS dsec_boot_checks dsec_builder)
