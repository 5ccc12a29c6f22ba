# `dsec` and dsec-agent use this module and no other of layerstore/, so it links no large library.
dsec_module(
  INTERFACE codec.h digest.h environment.h little_endian.h names.h process_defaults.h
            replacement.h store_address.h
  USES base
  LINKS PkgConfig::libxxhash)
