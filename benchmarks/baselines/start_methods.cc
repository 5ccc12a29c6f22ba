#include "benchmarks/baselines/start_methods.h"

#include <deque>
#include <set>

#include "benchmarks/baselines/archives.h"

namespace dsec {
namespace {

Sample RunOn(Node& node, const std::string& environment, const std::vector<Job>& jobs) {
  Sample sample =
      MeasureTogether(jobs.size(), [&](size_t i) { return node.Run(environment, jobs[i]); });
  return sample.Beside(node.Stop());
}

}  // namespace

Sample StartMethods::Lazy(const Shape& shape, const std::vector<Job>& jobs) {
  const std::optional<std::string> blank = image_.StoreWithoutProfiles(shape);
  return OnColdNode(blank.value_or(image_.Store(shape)), image_.Environment(), shape,
                    blank ? Profiles::kUsed : Profiles::kIgnored, jobs);
}

Sample StartMethods::Profiled(const Shape& shape, const std::vector<Job>& jobs) {
  image_.RecordProfiles();
  return Cold(image_.Environment(), shape, jobs);
}

Sample StartMethods::Cached(const std::vector<Job>& jobs) {
  Node& node = FullNode();
  // An earlier use may have left layers mounted.
  node.Stop();
  node.Start();
  Sample sample = RunOn(node, image_.Environment(), jobs);
  node.Start();
  return sample;
}

Sample StartMethods::Native(const std::vector<Job>& jobs) {
  const Path tree = image_.Tree();
  std::set<Words> heated;
  for (const Job& job : jobs) {
    if (heated.insert(job.command).second) RunInChroots(tree, {job});
  }
  return RunInChroots(tree, jobs);
}

Sample StartMethods::Pulled(const std::string& format, const Shape& shape,
                            const std::vector<Job>& jobs) {
  LoadIntoPageCache(image_.Archive(format));
  session_.Publish("image." + format, image_.Archive(format));
  const std::string url = session_.Url(shape, "image." + format);
  const TemporaryDirectory tree(session_.scratch());
  return session_.CountTraffic(shape, [&] {
    Sample sample = Pull(url, tree.path());
    return sample.Then(RunInChroots(tree.path(), jobs));
  });
}

Sample StartMethods::Cold(const std::string& environment, const Shape& shape,
                          const std::vector<Job>& jobs) {
  const std::string store = image_.Store(shape);
  // A shaped store cannot be written. A user's own store must not be.
  return OnColdNode(store, environment, shape,
                    IsShaped(store, shape) ? Profiles::kUsed : Profiles::kOnlyUsed, jobs);
}

Sample StartMethods::OnColdNode(const std::string& store, const std::string& environment,
                                const Shape& shape, Profiles profiles,
                                const std::vector<Job>& jobs) {
  Node node(session_, store, profiles);
  const auto run = [&] { return RunOn(node, environment, jobs); };
  // Only a shaped store counts its traffic. For any other store, the daemon's counts are used.
  return IsShaped(store, shape) ? session_.CountTraffic(shape, run) : run();
}

Node& StartMethods::FullNode() {
  if (!full_node_) {
    image_.RecordProfiles();
    const Shape near = ParseShape("near");
    const std::string store = image_.Store(near);
    full_node_ = std::make_unique<Node>(
        session_, store, IsShaped(store, near) ? Profiles::kUsed : Profiles::kOnlyUsed);
    full_node_->Prefetch(image_.Environment());
  }
  return *full_node_;
}

Sample StartMethods::RunInChroots(const Path& tree, const std::vector<Job>& jobs) {
  std::deque<Chroot> chroots;
  while (chroots.size() < jobs.size()) chroots.emplace_back(session_, tree, writes_);
  return MeasureTogether(jobs.size(), [&](size_t i) { return chroots[i].Run(jobs[i]); });
}

}  // namespace dsec
