# Libraries, all from the distribution. tools/dev lists their packages.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)

foreach(package fuse3 grpc++ libcrypto libcurl libisal libseccomp libsystemd libxxhash libzstd
                prometheus-cpp-core prometheus-cpp-pull protobuf pugixml)
  pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
endforeach()
find_library(ROCKSDB_LIBRARY rocksdb REQUIRED)
# The shared libarchive loads a dozen libraries for formats that we never read. They take 40 MB on a
# node, and slow every start.
find_library(STATIC_LIBARCHIVE libarchive.a REQUIRED)
find_library(STATIC_LIBACL libacl.a REQUIRED)
# From 3.7 on, its tar writer refers to the other writers, so the linker asks for their libraries.
set(LIBARCHIVE ${STATIC_LIBARCHIVE} ${STATIC_LIBACL} nettle z zstd)
# CMake may put the archive after these, and the linker would by then have dropped them as unused.
set(LIBARCHIVE_WITH_FILTERS ${LIBARCHIVE}
    -Wl,--push-state,--no-as-needed,-lbz2,-llz4,-llzma,-lnettle,-lz,-lzstd,--pop-state)
# inih is so small that it is not worth a package on every node and guest.
find_library(STATIC_LIBINIH libinih.a REQUIRED)
find_library(LIBDEFLATE deflate REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)
