set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE admission.h command_spec.h command_table.h commit.h execution.h faults.h json.h
            layer_tool.h log_directory.h metrics.h projects.h quotas.h redactor.h result.h sandbox.h
            sandbox_spec.h sandbox_table.h services.h trajectory_log.h use_counts.h
  USES base/encoding launcher/backends launcher/http layerstore/publish
  LINKS nlohmann_json::nlohmann_json PkgConfig::prometheus-cpp-core)
