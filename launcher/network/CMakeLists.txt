pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf)
dsec_module(
  INTERFACE network.h
  USES base
  LINKS PkgConfig::libbpf)

# The filter is compiled for eBPF, and filter.cc embeds the object file.
find_program(BPF_CLANG NAMES clang-22 clang REQUIRED)
set(object ${CMAKE_CURRENT_BINARY_DIR}/filter.bpf.o)
add_custom_command(OUTPUT ${object} DEPENDS filter.bpf.c filter_maps.h
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -fdebug-compilation-dir=. -Wall -Werror
          -I${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -I${CMAKE_SYSROOT}/usr/include
          -c filter.bpf.c -o ${object}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/filter.bpf.inc)
add_custom_command(OUTPUT ${embedded} DEPENDS ${object}
  COMMAND od -An -v -tu1 ${object} | sed "s/[0-9]\\+/&,/g" > ${embedded} VERBATIM)
add_custom_target(network-filter DEPENDS ${embedded})
add_dependencies(generated-headers network-filter)
add_dependencies(${module} network-filter)
target_include_directories(${module} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
