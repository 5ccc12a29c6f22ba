set(made ${PROJECT_BINARY_DIR}/generated/snapshots)
add_custom_command(OUTPUT ${made}.pb.cc ${made}.pb.h ${made}.grpc.pb.cc ${made}.grpc.pb.h
  DEPENDS snapshots.proto
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/generated
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
          --cpp_out=${PROJECT_BINARY_DIR}/generated --grpc_out=${PROJECT_BINARY_DIR}/generated
          snapshots.proto)
add_custom_target(snapshots-protocol DEPENDS ${made}.pb.h)
add_dependencies(generated-headers snapshots-protocol)

add_library(dsec_snapshots_protocol STATIC ${made}.pb.cc ${made}.grpc.pb.cc)
add_dependencies(dsec_snapshots_protocol snapshots-protocol)
target_compile_options(dsec_snapshots_protocol PRIVATE -w)
target_include_directories(dsec_snapshots_protocol SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(dsec_snapshots_protocol PUBLIC PkgConfig::grpc++ PkgConfig::protobuf)

set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsec-snapshotter
  USES builder/oci fs/snapshotter launcher/http tools/common
  LINKS dsec_snapshots_protocol PkgConfig::libsystemd)
