dsec_module(
  INTERFACE address.h client.h connection.h relay.h server.h socket.h tls.h url.h
  USES base
  LINKS ${CMAKE_DL_LIBS})
find_package(Boost 1.81 REQUIRED)
