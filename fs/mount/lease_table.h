#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "fs/mount/mount_table.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// Who uses which mounts, and what to remove when they are done. A lease ends with the mount that
// it is bound to: inotify reports the end of a filesystem, whoever unmounted it and in whichever
// namespace. The holder keeps the watches, so they outlive a worker. Safe for concurrent use.
class LeaseTable {
 public:
  struct Record {
    static constexpr ObjectType kType{"lr", "record of a lease"};
    protocol::User user;
    std::optional<std::string> upper;
    int64_t linger_milliseconds = 0;
    std::vector<uint64_t> mounts;
    int watch = -1;
    static void Fields(auto& self, auto& visit) {
      visit(self.user, self.upper, self.linger_milliseconds, self.mounts, self.watch);
    }
  };

  // Takes over the recorded leases. `watches` does not block.
  LeaseTable(NodeRoot root, int watches, MountTable& mounts, ThreadPool& background);

  // Returns the lease's id. Throws if another lease has the same writable layer.
  std::string Add(Record record, std::vector<MountTable::Use> uses);
  void Bind(const std::string& id, int mount);
  bool Has(const std::string& id);
  // Ends a lease unless it is bound to a filesystem that lives. Returns when it is cleaned up.
  void EndIfUnused(const std::string& id);

  // Starts to end the leases whose filesystems are gone.
  void ReadEvents();
  // Removes the writable layers that no lease has and no mount uses, as after a reboot.
  void RemoveAbandoned();
  // Of the leases that are in use.
  std::vector<protocol::User> List();
  // Each of their layers once, with one of its users.
  std::vector<StoreLease::Use> LayersInUse();
  // Returns when those that are not in use have been cleaned up.
  void AwaitEnded();

 private:
  struct Lease {
    Record record;
    std::vector<MountTable::Use> uses;
    bool over = false;
    std::once_flag cleaned;
  };

  // Both need the lock.
  void EndInBackground(const std::string& id);
  void EndUnwatched();
  void Clean(const std::string& id, Lease& lease);

  const NodeRoot root_;
  const int watches_;
  MountTable& mounts_;
  ThreadPool& background_;

  std::mutex mutex_;  // Guards the two below, and each lease's `over` and `record.watch`.
  std::map<std::string, std::shared_ptr<Lease>> leases_;
  std::map<int, std::string> by_watch_;
};

}  // namespace dsec
