find_package(Boost 1.74 REQUIRED)

# OpenSSL is not linked: tls.cc loads it on first use.
dsec_library(dsec_http
  SOURCES address.cc client.cc message.cc relay.cc server.cc server_exchange.cc socket.cc tls.cc
          url.cc
  LINKS dsec_base ${CMAKE_DL_LIBS})
target_link_libraries(dsec_http PRIVATE Boost::boost)
