dsec_module(
  INTERFACE elf_loading.h file_map.h read_ahead.h read_around.h related_files.h
  USES layerstore/backends layerstore/format)
