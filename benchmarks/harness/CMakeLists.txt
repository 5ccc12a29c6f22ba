dsec_module(
  INTERFACE job.h measure.h node.h plan.h report.h resource_counts.h run_options.h sample.h server.h
            session.h trial_store.h variants.h
  USES benchmarks/stores launcher/http launcher/limits tools/common
  LINKS ${LIBARCHIVE_WITH_FILTERS})
