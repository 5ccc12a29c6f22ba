#include "fs/node.h"

#include <unistd.h>

#include <set>

#include "base/files.h"
#include "base/mount.h"
#include "base/text.h"
#include "layerstore/resolve.h"

namespace dsec {
namespace {

constexpr size_t kMaxCompositions = 256;

}  // namespace

Node::Node(const NodeRoot& root, const WorkerOptions& options)
    : root_(root),
      layers_({root.cache(), root.layers(), options.cache_size, options.read_deadline}),
      names_(root.names(), options.name_ttl, layers_.background()),
      fuse_(kFuseConnection),
      mounts_(root, layers_, fuse_),
      leases_(root, kLeaseWatches, mounts_, layers_.background()) {
  fuse_.Start(ReadFile(root.fuse_init()));
}

Environment Node::Resolve(const std::string& text, const std::vector<std::string>& stores) {
  const StoreList opened = layers_.Stores(stores);
  return dsec::Resolve(ParseEnvironment(text),
                       [&](const LayerRef& name) { return names_.LookUp(opened, name); });
}

Node::Layers Node::Load(const Environment& environment, const std::vector<std::string>& stores) {
  Layers layers;
  Layers unloaded;
  for (const LayerRef& name : environment.layers) {
    layers.push_back(layers_.Open(name, stores));
    if (!layers.back()->loaded()) unloaded.push_back(layers.back());
  }
  ParallelFor(unloaded.size(), kMaxLayers, [&](size_t i) { unloaded[i]->Load(); });
  return layers;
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
  const Environment environment = Resolve(request.environment, request.stores);
  if (!environment.architecture.empty() && environment.architecture != HostArchitecture()) {
    Fail("{} is for {}, and this machine is {}; choose an environment built for it",
         request.environment, environment.architecture, HostArchitecture());
  }
  const Layers layers = Load(environment, request.stores);
  const std::shared_ptr<const Composition> composition = Compose(environment, layers);

  std::vector<MountTable::Use> uses;
  for (size_t i = composition->first_layer; i < layers.size(); ++i) {
    uses.push_back(
        mounts_.Acquire({environment.layers[i], request.stores, request.driver, !request.record},
                        layers[i], Duration(request.linger_milliseconds)));
    mounts.push_back(CloneMount(uses.back().path));
  }
  const std::scoped_lock lock(mutex_);
  if (stopping_) Fail(ErrorKind::kUnavailable, "dsecfsd is stopping; try again");
  return {leases_.Add({request.environment, request.upper, request.linger_milliseconds},
                      std::move(uses)),
          environment.defaults, composition->directories};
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
