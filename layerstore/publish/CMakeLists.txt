dsec_module(
  INTERFACE chunk_exchange.h index_log.h mend.h pack_writer.h profile_transfer.h publish.h
            record_image.h relocate.h
  USES layerstore/read)
