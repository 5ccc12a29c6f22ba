dsec_module(
  INTERFACE accounts.h agent.h channel.h client.h execute.h output_log.h process_spec.h protocol.h
            replace_file.h resources.h task.h transfers.h ulimits.h
  USES base/archive launcher/limits)
