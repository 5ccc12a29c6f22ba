// Tracks who uses each layer mount, and cleans up when a user is done.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "fs/mount/mount_table.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// A lease stands for one client's use of an environment's layers. It ends with the mount that it is
// bound to. inotify reports when that filesystem is gone, whoever unmounted it and in whichever
// namespace. The holder keeps the inotify instance, so the watches outlive a worker. Safe for
// concurrent use.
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

  // Takes over the leases that earlier workers recorded. `watches` is a non-blocking inotify
  // descriptor.
  LeaseTable(NodeRoot root, int watches, MountTable& mounts, ThreadPool& background);

  // Returns the lease's id. Throws if another lease has the same writable layer.
  std::string Add(Record record, std::vector<MountTable::Use> uses);
  void Bind(const std::string& id, int mount);
  bool Has(const std::string& id);
  // Ends a lease unless it is bound to a filesystem that is still mounted. Blocks until the lease
  // is cleaned up.
  void EndIfUnused(const std::string& id);

  // Reads the pending inotify events, and cleans up in the background after filesystems that are
  // gone.
  void ReadEvents();
  // Removes writable layers that belong to no lease and that no mount uses, such as after a reboot.
  void RemoveAbandoned();
  // Returns the users of the active leases.
  std::vector<protocol::User> List();
  // Returns each layer of the active leases once, with one of its users.
  std::vector<StoreLease::Use> LayersInUse();
  // Blocks until all leases that have ended are cleaned up.
  void AwaitEnded();

 private:
  struct Lease {
    Record record;
    std::vector<MountTable::Use> uses;
    bool over = false;
    std::once_flag cleaned;
  };

  // The next two functions require mutex_.
  void EndInBackground(const std::string& id);
  void EndUnwatched();
  void Clean(const std::string& id, Lease& lease);

  const NodeRoot root_;
  const int watches_;
  MountTable& mounts_;
  ThreadPool& background_;

  std::mutex mutex_;  // Guards leases_, by_watch_, and each lease's `over` and `record.watch`.
  std::map<std::string, std::shared_ptr<Lease>> leases_;
  std::map<int, std::string> by_watch_;
};

}  // namespace dsec
