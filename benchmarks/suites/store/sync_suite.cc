// Measures what a new version costs to store and to sync, and how well a sync uses the link.
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/stores/s3_server.h"
#include "benchmarks/stores/shaped_link.h"
#include "benchmarks/suites/store/suites.h"

namespace dsec {
namespace {

const Shape& Far() { return ReferenceShapes().back(); }

Sample SyncVersions(Workload& workload) {
  Session& session = workload.session();
  const TrialStore from(session.scratch());
  const TrialStore to(session.scratch());
  const double first = from.Build("base/dev:1", workload.tar()).details.at("added_bytes");
  const double added = from.Build("base/dev:2", "-", workload.Version(1)).details.at("added_bytes");
  const std::string key = RandomHex(4);
  session.Publish(key, from.path());
  const auto sync = [&](const std::string& layer) {
    return session.CountTraffic(Far(), [&] {
      return Measure(to.Command({"dsec-sync", session.Url(Far(), key), to.path(), layer}));
    });
  };
  sync("base/dev:1");
  const double before = BytesUnder(to.path());
  Sample next = sync("base/dev:2");
  next.details = {{"added_share", added / first},
                  {"synced_share", (BytesUnder(to.path()) - before) / first},
                  {"idle_pack_bytes", sync("base/dev:1,base/dev:2").details.at("pack_bytes")}};
  return next;
}

Sample FirstSync(Workload& workload) {
  const TrialStore from(workload.session().scratch());
  const double bytes = from.Build("base/dev:1", workload.tar()).details.at("added_bytes");
  const S3Server server(workload.session().scratch());
  const ShapedLink link(server.port(), Far(),
                        [&](const std::string& line) { workload.session().Log(line); });
  Launch sync = from.Command(
      {"dsec-sync", from.path(), std::string("s3://") + S3Server::kBucket, "base/dev:1"});
  sync.variables.merge(server.Variables());
  sync.variables["AWS_ENDPOINT_URL"] = "http://127.0.0.1:" + std::to_string(link.port());
  workload.session().Settle();
  Sample sample = Measure(sync);
  sample.requests = static_cast<double>(link.requests());
  sample.details["bandwidth_share"] = std::min(bytes, static_cast<double>(link.bytes_up())) /
                                      sample.seconds / Far().bytes_per_second;
  return sample;
}

}  // namespace

void AddSyncSuite(Plan& plan, Workload& workload) {
  plan.trials.push_back({"sync", "next", [&] { return SyncVersions(workload); }, {}, true});
  plan.trials.push_back(
      {"sync", "first", [&] { return FirstSync(workload); }, {S3Server::kProgram}});
  plan.figures.push_back({"version.added",
                          "What the next version adds to the store / the first",
                          {"sync/next"},
                          DetailAtMost("added_share", 0.03, Unit::kShare)});
  plan.figures.push_back({"version.synced",
                          "What its sync adds to another store / the first",
                          {"sync/next"},
                          DetailAtMost("synced_share", 0.03, Unit::kShare)});
  plan.figures.push_back({"sync.idle",
                          "Pack data that a sync with nothing to do reads",
                          {"sync/next"},
                          DetailAtMost("idle_pack_bytes", 0, Unit::kBytes)});
  plan.figures.push_back({"sync.bandwidth",
                          "A first sync to far S3, from start to exit / the link's bandwidth",
                          {"sync/first"},
                          [](const std::vector<Sample>& sides) {
                            return Verdict{sides[0].details.at("bandwidth_share"), 0.8,
                                           Unit::kShare, true};
                          }});
}

}  // namespace dsec
