#include "benchmarks/baselines/runc.h"

#include <nlohmann/json.hpp>

namespace dsec {

Runc::Runc(const Session& session, const Path& tree, const Job& job, const Json& resources)
    : bundle_(session.NewDirectory()) {
  Measure({{"runc", "spec", "--bundle", bundle_}});
  Json spec = Json::parse(ReadFile(bundle_ / "config.json"));
  spec["root"]["path"] = tree.native();
  spec["process"]["terminal"] = false;
  spec["process"]["args"] = job.command;
  spec["linux"]["resources"].update(resources);
  WriteFile(bundle_ / "config.json", spec.dump());
}

Sample Runc::Run() const {
  return Measure({{"runc", "--root", bundle_ / "state", "run", "--bundle", bundle_,
                   "dsec-bench-" + RandomHex(4)}});
}

}  // namespace dsec
