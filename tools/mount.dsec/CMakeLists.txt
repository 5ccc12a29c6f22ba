dsec_program(mount.dsec SOURCES main.cc options.cc LINKS dsec_tools dsec_fs_tree_client)
