dsec_module(
  INTERFACE attributes.h chunk_codec.h chunk_list.h conversion_record.h erofs_format.h
            erofs_reader.h image_records.h keys.h locations.h manifest.h merge.h pack.h profile.h sha256.h
  USES layerstore/core
  LINKS PkgConfig::libcrypto PkgConfig::libzstd)
