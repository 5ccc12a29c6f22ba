#include "fs/node.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/mount.h"
#include "base/text.h"
#include "fs/prefetch.h"
#include "fs/profile_recorder.h"
#include "layerstore/resolve.h"

namespace dsec {
namespace {

constexpr size_t kMaxCompositions = 256;
constexpr size_t kLayersPrefetchedAtOnce = 4;
constexpr int kMaxPrefetchPasses = 8;

}  // namespace

Node::Node(const NodeRoot& root, const WorkerOptions& options)
    : root_(root),
      layers_({.cache_directory = root.cache(),
               .layer_directory = root.layers(),
               .cache_size = options.cache_size,
               .read_deadline = options.read_deadline,
               .use_profiles = options.use_profiles}),
      names_(root.names(), options.name_ttl, layers_.background()),
      fuse_(kFuseConnection),
      mounts_(root, layers_, fuse_),
      leases_(root, kLeaseWatches, mounts_, layers_.background()) {
  fuse_.Start(ReadFile(root.fuse_init()));
}

std::pair<Environment, std::optional<Environment>> Node::Resolve(
    const std::string& environment, const std::optional<std::string>& lender,
    const std::vector<std::string>& stores) {
  const StoreList opened = layers_.Stores(stores);
  Environment resolved[2];
  ParallelFor(lender ? 2 : 1, 2, [&](size_t i) {
    resolved[i] = dsec::Resolve(ParseEnvironment(i == 0 ? environment : *lender),
                                [&](const LayerRef& name) { return names_.LookUp(opened, name); });
  });
  if (!lender) return {std::move(resolved[0]), std::nullopt};
  return {std::move(resolved[0]), std::move(resolved[1])};
}

Node::Layers Node::Load(const Environment& environment, const std::vector<std::string>& stores,
                        const std::optional<ProfilePlayer::Job>& job) {
  Layers layers;
  Layers unloaded;
  for (const LayerRef& name : environment.layers) {
    const std::shared_ptr<Layer>& layer = layers.emplace_back(layers_.Open(name, stores));
    if (job && layer->player() != nullptr) layer->player()->Expect(*job);
    if (!layer->loaded()) unloaded.push_back(layer);
  }
  ParallelFor(unloaded.size(), kMaxLayers, [&](size_t i) { unloaded[i]->Load(); });
  return layers;
}

std::shared_ptr<ObjectStore> Node::StoreForProfiles(const std::vector<std::string>& stores) {
  const StoreList opened = layers_.Stores(stores);
  for (const std::shared_ptr<ObjectStore>& store : opened) {
    if (store->IsWritable() && IsStore(*store)) return store;
  }
  Fail("a profile cannot be written to store {}; add --store with the directory that holds it",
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
  const auto [environment, lender] =
      Resolve(request.environment, request.profile_from, request.stores);
  if (!environment.architecture.empty() && environment.architecture != HostArchitecture()) {
    Fail("{} is for {}, and this machine is {}; choose an environment built for it",
         request.environment, environment.architecture, HostArchitecture());
  }
  Recording recording{CommandId(request.command)};
  // Before the job runs, not after.
  if (request.record) recording.store = StoreForProfiles(request.stores);
  ProfilePlayer::Job job{.lender = lender};
  if (!request.command.empty()) job.command = recording.command;
  const Layers layers = Load(environment, request.stores, job);
  const std::shared_ptr<const Composition> composition = Compose(environment, layers);

  std::vector<MountTable::Use> uses;
  for (size_t i = composition->first_layer; i < layers.size(); ++i) {
    uses.push_back(
        mounts_.Acquire({environment.layers[i], request.stores, request.driver, !request.record},
                        layers[i], Duration(request.linger_milliseconds)));
    mounts.push_back(CloneMount(uses.back().path));
    if (!request.record) {
      if (ProfilePlayer* player = layers[i]->player()) player->SetMount(uses.back().path);
      continue;
    }
    uses.back().device->StartRecording();
    recording.devices.emplace_back(environment.layers[i], uses.back().device);
  }
  const std::scoped_lock lock(mutex_);
  if (stopping_) Fail(ErrorKind::kUnavailable, "dsecfsd is stopping; try again");
  const std::string lease = leases_.Add(
      {request.environment, request.upper, request.linger_milliseconds}, std::move(uses));
  std::erase_if(recordings_,
                [](const auto& old) { return old.second.devices.front().second.expired(); });
  if (request.record) recordings_[lease] = std::move(recording);
  return {lease, environment.defaults, composition->directories};
}

protocol::PublishProfile::Reply Node::PublishProfile(const std::string& lease) {
  std::unique_lock lock(mutex_);
  if (!recordings_.contains(lease)) Fail("dsecfsd restarted and lost the recording; record again");
  const Recording recording = recordings_.at(lease);
  lock.unlock();
  protocol::PublishProfile::Reply published;
  for (const auto& [name, weak_device] : recording.devices) {
    const std::shared_ptr<Device> device = weak_device.lock();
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
  const auto resolved = Resolve(request.environment, request.profile_from, request.stores);
  const Layers layers = Load(resolved.first, request.stores, std::nullopt);
  ChunkCache& cache = layers_.cache().disk();
  if (!request.only_profile) {
    uint64_t total = 0;
    for (const auto& layer : layers) total += layer->supply().LoadPlacement()->stored_bytes;
    if (total > cache.usable()) {
      Fail(
          "{} takes {}, and the cache keeps {}; use --profile, or raise cache_size and run "
          "`dsecfsd restart`",
          request.environment, FormatSize(total), FormatSize(cache.usable()));
    }
  }
  std::vector<PrefetchResult> results(layers.size());
  // What a full cache had at first may be the very chunks that the new ones push out.
  for (int pass = 1;; ++pass) {
    ParallelFor(layers.size(), kLayersPrefetchedAtOnce, [&](size_t i) {
      results[i] = request.only_profile ? PrefetchProfile(*layers[i], resolved.second)
                                        : PrefetchWhole(*layers[i]);
    });
    layers_.cache().Drain();
    cache.Flush();
    if (const std::string problem = cache.problem(); !problem.empty()) {
      Fail("the cache in {} could not keep it all: {}", root_.cache().native(), problem);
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
      reply.without_profile.push_back(resolved.first.layers[i].Label());
  }
  return reply;
}

protocol::Status::Reply Node::Status() {
  leases_.AwaitEnded();
  return {getpid(),      0, layers_.Counters(), layers_.cache().disk().problem(), mounts_.List(),
          leases_.List()};
}

protocol::ProbeStore::Reply Node::ProbeStore(const std::string& location) {
  ObjectStore& store = *layers_.Stores({location}).front();
  try {
    const bool has_files = store.IsWritable() && !store.List("", 1).empty();
    const bool exists = IsStore(store);
    if (has_files && !exists) Fail("it holds other files and is not a store");
    return {store.Name(), exists, store.IsWritable()};
  } catch (const Error& error) {
    throw error.Within(store.Name());
  }
}

void Node::PrepareToStop() {
  const std::scoped_lock lock(mutex_);
  if (const std::vector<std::string> used = leases_.List(); !used.empty()) {
    const std::set<std::string> distinct(used.begin(), used.end());
    Fail("layers are in use by {} mounts or sandboxes, of {}; unmount or end those first",
         used.size(), Join({distinct.begin(), distinct.end()}, " and "));
  }
  stopping_ = true;
  leases_.AwaitEnded();
  mounts_.ReleaseIdle(/*now=*/true);
}

}  // namespace dsec
