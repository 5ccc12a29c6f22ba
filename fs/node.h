#pragma once

#include <map>
#include <mutex>

#include "fs/daemon.h"
#include "fs/lease_table.h"
#include "fs/name_cache.h"
#include "fs/profile_player.h"
#include "fs/tree_table.h"
#include "layerstore/environment.h"

namespace dsec {

// What a worker can be asked to do. It lives until its process ends. Safe for concurrent use.
class Node {
 public:
  // Takes over from the worker before it, and starts to serve reads.
  Node(const NodeRoot& root, const WorkerOptions& options);

  // Adds a detached mount of each layer to `mounts`.
  protocol::Acquire::Reply Acquire(const protocol::Acquire& request, std::vector<Fd>& mounts);
  PinnedEnvironment Pin(const protocol::Pin& request);
  std::optional<std::string> CheckReads(const protocol::CheckReads& request);
  // The result holds the layers until ServeTree() does.
  struct OpenedTree {
    std::string id;
    TreeTable::Record record;
    std::vector<std::shared_ptr<Layer>> layers;
  };
  OpenedTree OpenTree(const protocol::OpenTree& request);
  void ServeTree(const OpenedTree& tree, Fd device);
  protocol::PublishProfile::Reply PublishProfile(const std::string& lease);
  protocol::Prefetch::Reply Prefetch(const protocol::Prefetch& request);
  protocol::Status::Reply Status();
  protocol::ProbeStore::Reply ProbeStore(const std::string& location);

  // Releases what is idle, and now and then trims the root. Call it often.
  void Tidy();

  // Refuses if anything is in use. Otherwise unmounts all layers and mounts no more.
  void PrepareToStop();

  const NodeRoot& root() const { return root_; }
  LayerTable& layers() { return layers_; }
  LeaseTable& leases() { return leases_; }

 private:
  using Layers = std::vector<std::shared_ptr<Layer>>;

  struct Recording {
    uint64_t command = 0;
    std::shared_ptr<ObjectStore> store;
    std::vector<std::pair<LayerRef, std::weak_ptr<Device>>> devices;
  };

  // Resolves both at once.
  std::pair<Environment, std::optional<Environment>> Resolve(
      const std::string& environment, const std::optional<std::string>& lender,
      const std::vector<std::string>& stores);
  // With `job`, the layers' profiles load in the same round trip.
  Layers Load(const Environment& environment, const std::vector<std::string>& stores,
              const std::optional<ProfilePlayer::Job>& job);
  std::shared_ptr<ObjectStore> StoreForProfiles(const std::vector<std::string>& stores);
  std::shared_ptr<const Composition> Compose(const Environment& environment, const Layers& layers);
  std::vector<protocol::User> Users();
  void ExposeMetricsIfAsked();

  const NodeRoot root_;
  const WorkerOptions options_;
  const int64_t started_ = UnixSeconds();
  LayerTable layers_;
  const NameCache names_;
  DeviceFiles devices_;
  MountTable mounts_;
  LeaseTable leases_;
  TreeTable trees_;

  std::mutex tidy_mutex_;  // Guards the two below.
  Clock::time_point next_trim_;
  std::shared_ptr<void> metrics_;

  std::mutex mutex_;                             // Guards all below.
  std::map<std::string, Recording> recordings_;  // By lease.
  // A burst starts one environment many times. By its layers' names and digests.
  std::map<std::string, std::shared_ptr<const Composition>> compositions_;
  std::string metrics_problem_;
  bool stopping_ = false;
};

}  // namespace dsec
