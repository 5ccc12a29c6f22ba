dsec_program(mount.dsec SOURCES main.cc LINKS dsec_tools dsec_fs_client)
