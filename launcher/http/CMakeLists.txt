set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 REQUIRED COMPONENTS url)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl)

dsec_module(
  INTERFACE client.h connection.h server.h url.h
  USES base
  LINKS Boost::url PkgConfig::openssl)
