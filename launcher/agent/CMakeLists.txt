# It calls libarchive, which each program links in its own way: statically, or as a shared library.
dsec_module(
  INTERFACE accounts.h agent.h channel.h client.h execute.h output_log.h process_spec.h protocol.h
            replace_file.h resources.h task.h transfers.h ulimits.h
  USES launcher/limits)
