// The worker's top-level object, which connects the tables of layers, mounts and leases.
#pragma once

#include <map>
#include <mutex>

#include "base/process.h"
#include "fs/daemon/daemon.h"
#include "fs/daemon/name_cache.h"
#include "fs/daemon/store_leases.h"
#include "fs/mount/lease_table.h"
#include "fs/mount/tree_table.h"
#include "layerstore/core/environment.h"

namespace dsec {

// Carries out the requests of client/protocol.h. It lives until the process ends. Safe for
// concurrent use.
class Node {
 public:
  // Takes over the mounts of the previous worker, and starts serving reads.
  Node(const NodeRoot& root, const WorkerOptions& options);

  // Adds a detached mount of each layer to `mounts`.
  protocol::Acquire::Reply Acquire(const protocol::Acquire& request, std::vector<Fd>& mounts);
  PinnedEnvironment Pin(const protocol::Pin& request);
  protocol::CheckReads::Reply CheckReads(const protocol::CheckReads& request);
  // Keeps the layers loaded between OpenTree() and ServeTree().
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
  protocol::ProbeStore::Reply ProbeStore(const std::string& address);
  StoreLease RenewLeases(const std::string& address);

  // Unmounts idle layers, renews the leases in stores, and occasionally removes old files under the
  // root. Call this often: each job runs only when it is due.
  void DoHousekeeping();

  // Throws if any layer is in use. Otherwise it unmounts all layers, and later mount requests are
  // refused.
  void PrepareToStop();
  // Gives the profiles that have been recorded a few seconds to reach their stores.
  void FinishPublishing();

  const NodeRoot& root() const { return root_; }
  LayerTable& layers() { return layers_; }
  LeaseTable& leases() { return leases_; }

 private:
  using Layers = std::vector<std::shared_ptr<Layer>>;

  struct Recording {
    uint64_t command = 0;
    std::shared_ptr<ObjectStore> store;
    std::vector<std::pair<LayerRef, std::weak_ptr<LayerDevice>>> devices;
  };

  struct Loaded {
    Environment environment;
    std::optional<Environment> lender;
    Layers layers;
    std::vector<Cleanup>
        job_ends;  // For each layer, what tells its profile that the job has ended.
  };

  // If `job` is given, the layers' profiles are loaded in the same round trip.
  Loaded Load(const std::string& environment, const std::optional<std::string>& lender,
              const std::vector<std::string>& addresses, const std::optional<Prefetcher::Job>& job);
  // Resolves `environment` and `lender` in parallel.
  Loaded Resolve(const std::string& environment, const std::optional<std::string>& lender,
                 const std::vector<ChunkFetcher*>& stores);
  void LoadLayers(Loaded& loaded, const std::vector<ChunkFetcher*>& stores,
                  std::optional<Prefetcher::Job> job);
  // Returns the project that made the target of `name`, or an empty string if the operator made it.
  std::string MakerOf(const LayerRef& name, const Ref& ref,
                      const std::vector<ChunkFetcher*>& stores);
  std::shared_ptr<ObjectStore> StoreForProfiles(const std::vector<std::string>& addresses);
  std::vector<ContentInUse> InUse();
  void TrimIfDue();
  void CopyMarkedContentIfDue();
  std::shared_ptr<const Composition> Compose(const Environment& environment, const Layers& layers);
  std::vector<protocol::User> Users();
  void ExposeMetricsIfAsked();

  const NodeRoot root_;
  const WorkerOptions options_;
  const int64_t started_ = UnixMilliseconds();
  const uint64_t pid_namespace_ = PidNamespaceOf("self");
  LayerTable layers_;
  const NameCache names_;
  DeviceFiles devices_;
  MountTable mounts_;
  LeaseTable leases_;
  TreeTable trees_;
  StoreLeases store_leases_;
  std::atomic<uint64_t> read_errors_seen_ = 0;

  std::mutex copy_mutex_;  // Guards next_copy_check_.
  // The first check is delayed, so that it does not compete with the mount for which the daemon was
  // started.
  Clock::time_point next_copy_check_ =
      Clock::now() + std::min<Duration>(options_.name_ttl / 2, std::chrono::seconds(30));

  std::mutex trim_mutex_;  // Guards next_trim_ and metrics_.
  Clock::time_point next_trim_;
  std::shared_ptr<void> metrics_;

  std::mutex mutex_;                             // Guards all below.
  std::map<std::string, Recording> recordings_;  // Keyed by lease id.
  // Cached because a burst starts one environment many times. The key is the layers' names and
  // digests.
  std::map<std::string, std::shared_ptr<const Composition>> compositions_;
  std::map<Digest, std::string> makers_;
  std::string metrics_problem_;
  bool stopping_ = false;
};

}  // namespace dsec
