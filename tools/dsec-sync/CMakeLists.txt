dsec_program(dsec-sync SOURCES main.cc report.cc LINKS dsec_tools dsec_sync)
