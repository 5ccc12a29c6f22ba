# It is a module of its own, so that programs which do not need it do not load OpenSSL.
dsec_module(
  INTERFACE base64.h
  USES base
  LINKS PkgConfig::libcrypto)
