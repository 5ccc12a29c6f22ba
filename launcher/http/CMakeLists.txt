find_package(Boost 1.74 REQUIRED)

# OpenSSL is not linked: tls.cc loads it on first use.
dsec_library(dsec_http
  SOURCES address.cc client.cc message.cc relay.cc server.cc server_exchange.cc socket.cc tls.cc
          url.cc
  LINKS dsec_base ${CMAKE_DL_LIBS})
target_link_libraries(dsec_http PRIVATE Boost::boost)

# With a sanitizer, GCC 12 takes Boost's empty optional for a value that was never set.
if(DSEC_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(message.cc PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
endif()
