#include "fs/daemon/node.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/text.h"
#include "fs/daemon/content_in_use.h"
#include "fs/daemon/housekeeping.h"
#include "fs/daemon/local_copies.h"
#include "fs/daemon/metrics.h"
#include "fs/log/log.h"
#include "fs/prefetch/prefetch.h"
#include "fs/prefetch/profile_player.h"
#include "fs/prefetch/profile_recorder.h"
#include "layerstore/read/resolve.h"

namespace dsec {
namespace {

constexpr size_t kMaxCompositions = 256;
constexpr size_t kMaxMakers = 16384;
constexpr size_t kLayersPrefetchedAtOnce = 4;
constexpr int kMaxPrefetchPasses = 8;
constexpr Duration kTrimInterval = std::chrono::minutes(1);
constexpr Duration kLongestLastPublish = std::chrono::seconds(3);
constexpr uint64_t kLeastMetadataRoom = 64 * kMiB;
// This must stay below the eleven minutes that garbage collection waits between marking and
// deleting.
constexpr Duration kLongestCopyCheckInterval = std::chrono::minutes(5);
constexpr Duration kShortestCopyCheckInterval = std::chrono::seconds(2);
// An error message lists at most this many users, since there may be thousands.
constexpr size_t kUsersNamed = 5;

void CheckArchitecture(const Environment& environment, const std::string& name) {
  if (environment.architecture.empty() || environment.architecture == HostArchitecture()) return;
  Fail(ErrorKind::kConflict,
       "{} is for {}, and this machine is {}; choose an environment built for this architecture",
       name, environment.architecture, HostArchitecture());
}

}  // namespace

Node::Node(const NodeRoot& root, const WorkerOptions& options)
    : root_(root),
      options_(options),
      layers_({.cache_directory = root.cache(),
               .layer_directory = root.layers(),
               .cache_size = options.cache_size,
               .read_deadline = options.read_deadline,
               .make_prefetcher =
                   [options](Layer& layer) {
                     return options.use_profiles
                                ? std::make_unique<ProfilePlayer>(layer, options.record_profiles)
                                : nullptr;
                   },
               .failed_reads = root.failed_reads(),
               .local_copies = root.local_copies()}),
      names_(root, options.name_ttl, layers_),
      mounts_(root, layers_, devices_),
      leases_(root, kLeaseWatches, mounts_, layers_.background()),
      trees_(layers_, kHolderChannel),
      store_leases_(root.path(), layers_.stores()) {
  root.Prepare();  // Recreate any directory that has been removed since the holder started.
  layers_.stores().RememberIn(root.store_addresses());
  if (geteuid() == 0) devices_.Start(Fd(kFuseConnection), Fd(kFuseJournal));
  ExposeMetricsIfAsked();
}

// A failure here, such as a port that is in use, is reported but does not stop the node from
// serving.
void Node::ExposeMetricsIfAsked() {
  if (metrics_ || options_.metrics_address.empty()) return;
  std::string problem;
  try {
    metrics_ = ExposeMetrics(options_.metrics_address, [this] { return Status(); });
  } catch (const Error& error) {
    problem = error.what();
    Log(Severity::kError, "metrics_failed", {{"error", problem}});
  }
  const std::scoped_lock lock(mutex_);
  metrics_problem_ = problem;
}

void Node::DoHousekeeping() {
  mounts_.ReleaseIdle();
  for (const std::shared_ptr<Layer>& layer : layers_.InUse()) {
    layer->predictor().ForgetIfIdle();
    if (layer->prefetcher() != nullptr) layer->prefetcher()->Publish(/*now=*/false);
  }
  // A read may have failed because a cached name points at content that has been collected.
  const uint64_t read_errors = layers_.read_errors();
  if (read_errors_seen_.exchange(read_errors) != read_errors) root_.DoubtNames();
  BestEffort([this] { TrimIfDue(); });
  store_leases_.Update([this] { return InUse(); }, StoreLeases::When::kIfDue);
  CopyMarkedContentIfDue();
}

std::vector<ContentInUse> Node::InUse() {
  return FindContentInUse(root_, layers_, leases_, trees_);
}

StoreLease Node::RenewLeases(const std::string& address) {
  layers_.stores().Open({address});
  store_leases_.Update([this] { return InUse(); }, StoreLeases::When::kNow);
  StoreLease lease{UnixSeconds(), store_leases_.node()};
  for (ContentInUse& content : InUse()) lease.uses.push_back(std::move(content.use));
  return lease;
}

void Node::CopyMarkedContentIfDue() {
  const std::unique_lock lock(copy_mutex_, std::try_to_lock);
  if (!lock || Clock::now() < next_copy_check_) return;
  next_copy_check_ = Clock::now() + std::clamp(options_.name_ttl / 2, kShortestCopyCheckInterval,
                                               kLongestCopyCheckInterval);
  CopyContentMarkedForDeletion(InUse(), store_leases_, layers_, root_.local_copies());
}

void Node::TrimIfDue() {
  const std::unique_lock lock(trim_mutex_, std::try_to_lock);
  if (!lock || Clock::now() < next_trim_) return;
  next_trim_ = Clock::now() + std::min(options_.metadata_ttl / 2, kTrimInterval);
  ExposeMetricsIfAsked();
  leases_.RemoveAbandoned();
  RotateLog(root_);
  TrimNames(root_, std::max(options_.metadata_ttl, options_.name_ttl));
  TrimMetadata(root_, layers_, options_.metadata_ttl,
               std::max(options_.cache_size / 10, kLeastMetadataRoom));
}

Node::Loaded Node::Resolve(const std::string& environment, const std::optional<std::string>& lender,
                           const std::vector<ChunkFetcher*>& stores) {
  Loaded loaded;
  ParallelFor(lender ? 2 : 1, 2, [&](size_t i) {
    (i == 0 ? loaded.environment : loaded.lender.emplace()) =
        dsec::Resolve(ParseEnvironment(i == 0 ? environment : *lender),
                      [&](const LayerRef& name) { return names_.LookUp(stores, name); });
  });
  return loaded;
}

void Node::LoadLayers(Loaded& loaded, const std::vector<ChunkFetcher*>& stores,
                      std::optional<Prefetcher::Job> job) {
  if (job) job->lender = loaded.lender;
  Layers unloaded;
  for (const LayerRef& name : loaded.environment.layers) {
    const std::shared_ptr<Layer>& layer = loaded.layers.emplace_back(layers_.Open(name, stores));
    loaded.job_ends.push_back(
        job && layer->prefetcher() != nullptr ? layer->prefetcher()->BeginJob(*job) : Cleanup());
    if (!layer->loaded()) unloaded.push_back(layer);
  }
  ParallelFor(unloaded.size(), kMaxLayers, [&](size_t i) { unloaded[i]->Load(); });
}

Node::Loaded Node::Load(const std::string& environment, const std::optional<std::string>& lender,
                        const std::vector<std::string>& addresses,
                        const std::optional<Prefetcher::Job>& job) {
  const std::vector<ChunkFetcher*> stores = layers_.stores().Open(addresses);
  for (bool again = false;; again = true) {
    Loaded loaded = Resolve(environment, lender, stores);
    if (job) CheckArchitecture(loaded.environment, environment);
    try {
      LoadLayers(loaded, stores, job);
      return loaded;
    } catch (const Error& error) {
      // A cached name may be out of date, so look the names up again and retry once.
      if (again || error.kind() != ErrorKind::kNotFound) throw;
      root_.DoubtNames();
    }
  }
}

std::shared_ptr<ObjectStore> Node::StoreForProfiles(const std::vector<std::string>& addresses) {
  const StoreList opened = StoresOf(layers_.stores().Open(addresses));
  for (const std::shared_ptr<ObjectStore>& store : opened) {
    if (store->IsWritable() && IsStore(*store)) return store;
  }
  Fail(
      "a profile cannot be written to store {}; add --store with the directory or bucket that "
      "holds it",
      opened.front()->Name());
}

std::shared_ptr<const Composition> Node::Compose(const Environment& environment,
                                                 const Layers& layers) {
  const std::string key = EncodeFields(environment.layers);
  if (const std::scoped_lock lock(mutex_); compositions_.contains(key)) return compositions_[key];
  std::vector<TreeLayer> views;
  views.reserve(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    views.push_back({environment.layers[i], &layers[i]->manifest(), &layers[i]->files().image()});
  }
  auto composition = std::make_shared<const Composition>(PlanComposition(MergedTree(views)));
  const std::scoped_lock lock(mutex_);
  if (compositions_.size() >= kMaxCompositions) compositions_.clear();
  return compositions_[key] = std::move(composition);
}

protocol::Acquire::Reply Node::Acquire(const protocol::Acquire& request, std::vector<Fd>& mounts) {
  Recording recording{CommandId(request.command)};
  Prefetcher::Job job{.words = request.command};
  if (!request.command.empty()) job.command = recording.command;
  auto [environment, lender, layers, job_ends] =
      Load(request.user.environment, request.profile_from, request.stores,
           request.is_for_job ? std::optional(job) : std::nullopt);
  // Fail now if the profile could not be written, instead of after the job has run.
  if (request.record) recording.store = StoreForProfiles(request.stores);
  const std::shared_ptr<const Composition> composition = Compose(environment, layers);

  std::vector<MountTable::Use> uses;
  for (size_t i = composition->first_layer; i < layers.size(); ++i) {
    uses.push_back(
        mounts_.Acquire({environment.layers[i], request.stores, request.driver, !request.record},
                        layers[i], Duration(request.linger_milliseconds)));
    mounts.push_back(CloneMount(uses.back().path));
    if (!request.record) {
      uses.back().end_job = std::move(job_ends[i]);
      if (Prefetcher* prefetcher = layers[i]->prefetcher())
        prefetcher->SetMount(
            {uses.back().path, request.driver == protocol::kFlatDriver, uses.back().inherited});
      continue;
    }
    uses.back().device->StartRecording();
    recording.devices.emplace_back(environment.layers[i], uses.back().device);
  }
  const std::scoped_lock lock(mutex_);
  if (stopping_) Fail(ErrorKind::kUnavailable, "dsecfsd is stopping; try again");
  const std::string lease =
      leases_.Add({request.user, request.upper, request.linger_milliseconds}, std::move(uses));
  std::erase_if(recordings_,
                [](const auto& old) { return old.second.devices.front().second.expired(); });
  if (request.record) recordings_[lease] = std::move(recording);
  return {lease, environment.defaults, composition->directories, environment.layers};
}

std::string Node::MakerOf(const LayerRef& name, const Ref& ref,
                          const std::vector<ChunkFetcher*>& stores) {
  if (ref.environment) return Environment::Decode(*ref.environment).project;
  // Only the operator can name a layer as a base. That shortcut does not apply to
  // a name with a digest, since a client can put any name in front of a digest.
  if (!name.digest() && name.kind() == Kind::kBase) return "";
  if (const std::scoped_lock lock(mutex_); makers_.contains(ref.target()))
    return makers_[ref.target()];
  const std::shared_ptr<Layer> layer = layers_.Open(ref.name, stores);
  layer->Load();
  const std::scoped_lock lock(mutex_);
  if (makers_.size() >= kMaxMakers) makers_.clear();
  return makers_[ref.target()] = layer->manifest().project;
}

PinnedEnvironment Node::Pin(const protocol::Pin& request) {
  const std::vector<ChunkFetcher*> stores = layers_.stores().Open(request.stores);
  const std::vector<LayerRef> given = ParseEnvironment(request.environment);
  std::vector<std::string> pinned(given.size());
  Environment environment = dsec::Resolve(given, [&](const LayerRef& name) {
    Ref ref = names_.LookUp(stores, name);
    if (!request.project.empty()) {
      const std::string maker = MakerOf(name, ref, stores);
      if (!maker.empty() && maker != request.project)
        Fail(ErrorKind::kForbidden, "{} was made by another project", name.Label());
    }
    pinned[&name - given.data()] = ref.name.ToString();
    return ref;
  });
  return {Join(pinned, ","), std::move(environment.layers), std::move(environment.defaults)};
}

protocol::CheckReads::Reply Node::CheckReads(const protocol::CheckReads& request) {
  const bool sees_readers = request.askers_namespace == pid_namespace_;
  protocol::CheckReads::Reply reply{
      request.lease.empty() || leases_.Has(request.lease),
      layers_.failed_reads().Find(
          request.layers, sees_readers ? request.readers_namespace : FailedReads::kAnyReader,
          request.failures_since)};
  // The previous worker's history is lost, so count all time before this worker's start as waiting.
  const Duration unknown = std::max(Duration(started_ - request.waits_since), Duration(0));
  const WaitHistory::Time since{Duration(request.waits_since)};
  const WaitHistory::Time now = std::chrono::system_clock::now();
  Duration waited{};
  Duration troubled{};
  for (const LayerRef& name : request.layers) {
    const std::shared_ptr<Layer> layer = layers_.Find(*name.digest());
    if (!layer) continue;
    waited += layer->waits().WaitedSince(since, now);
    for (const ChunkFetcher* fetcher : layer->source().fetchers()) {
      troubled = std::max(troubled, fetcher->store()->health().TroubledSince(since, now));
    }
  }
  reply.waited_milliseconds = (unknown + waited).count();
  reply.troubled_milliseconds = (unknown + troubled).count();
  return reply;
}

Node::OpenedTree Node::OpenTree(const protocol::OpenTree& request) {
  const auto [environment, lender, layers, job_ends] =
      Load(request.user.environment, request.profile_from, request.stores, Prefetcher::Job{});
  Compose(environment, layers);  // Throws if the layers cannot be stacked.
  return {request.id, {request.user, environment.layers, request.stores}, layers};
}

void Node::ServeTree(const OpenedTree& tree, Fd device) {
  const std::scoped_lock lock(mutex_);
  if (stopping_) Fail(ErrorKind::kUnavailable, "dsecfsd is stopping; try again");
  trees_.Add(tree.id, tree.record, std::move(device));
}

protocol::PublishProfile::Reply Node::PublishProfile(const std::string& lease) {
  std::unique_lock lock(mutex_);
  if (!recordings_.contains(lease)) Fail("dsecfsd restarted and lost the recording; record again");
  const Recording recording = recordings_.at(lease);
  lock.unlock();
  protocol::PublishProfile::Reply published;
  for (const auto& [name, weak_device] : recording.devices) {
    const std::shared_ptr<LayerDevice> device = weak_device.lock();
    if (!device) Fail("the recording of {} has been released; record again", name.Label());
    try {
      published.push_back(PublishTrace(device->layer(), name, *recording.store, recording.command,
                                       device->Recording()));
    } catch (const Error& error) {
      throw error.Within(
          fmt::format("the profile of {} in store {}", name.Label(), recording.store->Name()));
    }
  }
  return published;
}

protocol::Prefetch::Reply Node::Prefetch(const protocol::Prefetch& request) {
  const Loaded loaded =
      Load(request.environment, request.profile_from, request.stores, std::nullopt);
  const Layers& layers = loaded.layers;
  ChunkCache& cache = layers_.cache().disk();
  if (!request.only_profile) {
    uint64_t total = 0;
    for (const auto& layer : layers) total += layer->source().LoadPlacement()->stored_bytes;
    if (total > cache.usable()) {
      Fail(
          "{} takes {}, and the cache keeps {}; use --profile, or raise cache_size and run "
          "`dsecfsd restart`",
          request.environment, FormatSize(total), FormatSize(cache.usable()));
    }
  }
  std::vector<PrefetchResult> results(layers.size());
  // In a full cache, the new chunks may evict chunks of this environment that were already there.
  // Repeat until a pass fetches nothing.
  for (int pass = 1;; ++pass) {
    ParallelFor(layers.size(), kLayersPrefetchedAtOnce, [&](size_t i) {
      results[i] = request.only_profile ? PrefetchProfile(*layers[i], loaded.lender)
                                        : PrefetchWhole(*layers[i]);
    });
    layers_.cache().Drain();
    cache.Flush();
    if (const std::string problem = cache.problem(); !problem.empty()) {
      Fail("the cache in {} could not store all of the chunks: {}", root_.cache().native(),
           problem);
    }
    if (request.only_profile || std::ranges::count(results, PrefetchResult::kFetched) == 0) break;
    if (pass == kMaxPrefetchPasses) {
      Fail("the cache keeps losing parts of {}; raise cache_size and run `dsecfsd restart`",
           request.environment);
    }
  }
  protocol::Prefetch::Reply reply;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (results[i] == PrefetchResult::kNoProfile)
      reply.without_profile.push_back(loaded.environment.layers[i].Label());
  }
  return reply;
}

std::vector<protocol::User> Node::Users() {
  std::vector<protocol::User> users = leases_.List();
  for (const TreeTable::Record& tree : trees_.List()) users.push_back(tree.user);
  return users;
}

protocol::Status::Reply Node::Status() {
  protocol::Status::Reply status{
      getpid(), 0, layers_.Counters(), layers_.cache().disk().problem(), mounts_.List(), Users()};
  status.counters["started"] = started_ / 1000;
  std::map<Digest, protocol::Status::Layer> in_trees;
  for (const TreeTable::Record& tree : trees_.List()) {
    for (const LayerRef& name : tree.layers)
      ++in_trees.try_emplace(*name.digest(), protocol::Status::Layer{name, "fuse"})
            .first->second.users;
  }
  for (const auto& [digest, layer] : in_trees) status.layers.push_back(layer);
  const std::scoped_lock lock(mutex_);
  status.metrics_problem = metrics_problem_;
  return status;
}

protocol::ProbeStore::Reply Node::ProbeStore(const std::string& address) {
  ObjectStore& store = *layers_.stores().Open({address}).front()->store();
  try {
    const bool has_files = store.IsWritable() && !store.List("", 1).empty();
    const bool exists = IsStore(store);
    if (has_files && !exists) Fail("it holds other files and is not a store");
    return {store.Name(), exists, store.IsWritable()};
  } catch (const Error& error) {
    throw error.Within(store.Name());
  }
}

void Node::FinishPublishing() {
  const Clock::time_point deadline = Clock::now() + kLongestLastPublish;
  Layers layers = layers_.InUse();
  std::erase_if(layers, [](const auto& layer) { return layer->prefetcher() == nullptr; });
  for (const std::shared_ptr<Layer>& layer : layers) layer->prefetcher()->Publish(/*now=*/true);
  for (const std::shared_ptr<Layer>& layer : layers) {
    while (layer->prefetcher()->IsPublishing() && Clock::now() < deadline)
      std::this_thread::sleep_for(Duration(2));
  }
}

void Node::PrepareToStop() {
  const std::scoped_lock lock(mutex_);
  if (const std::vector<protocol::User> users = Users(); !users.empty()) {
    std::vector<std::string> named;
    for (const auto& [environment, description] :
         std::span(users).first(std::min(users.size(), kUsersNamed))) {
      named.push_back(fmt::format("{} ({})", description, environment));
    }
    if (users.size() > named.size())
      named.push_back(
          fmt::format("{} more that `dsecfsd status` lists", users.size() - named.size()));
    Fail("layers are in use by {}; unmount or end those first", Join(named, " and "));
  }
  stopping_ = true;
  leases_.AwaitEnded();
  mounts_.ReleaseIdle(/*now=*/true);
  store_leases_.Update([this] { return InUse(); }, StoreLeases::When::kNow);
}

}  // namespace dsec
