// Runs the real programs against the real kernel, on a node and a store of the test's own.
#pragma once

#include <gmock/gmock.h>

#include <list>
#include <mutex>

#include "base/mount.h"
#include "base/units.h"
#include "benchmarks/stores/shaped_store.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"

namespace dsec {

using Files = std::map<std::string, std::string>;
using Words = std::vector<std::string>;

class MountTest : public NodeTest {
 protected:
  // Makes a new directory that holds `files`.
  Path MakeTree(const Files& files = {});
  // Returns the layer's digest.
  std::string Build(const std::string& layer, const Files& files, const Words& flags = {});

  // Returns the mount point. What is still mounted at the test's end is unmounted.
  Path MountNew(const std::string& environment, const std::string& options = "");
  CommandResult TryMount(const std::string& environment, const std::string& options = "");
  const Path& last_mount() const { return mounts_.back().target(); }
  void Unmount(const Path& directory) { node_.MustRun({"umount", directory}); }
  // Mounts, expects to find `files` there, and unmounts.
  void ExpectToRead(const std::string& environment, const Files& files);
  // Stops the daemon, and removes all that the node has.
  void MakeCold();

  // Returns a field of `dsecfsd status --json`.
  uint64_t Status(const std::string& name);
  Words OfEachLayer(const std::string& property);
  void KillAndAwait(uint64_t pid);

  // Has the programs read the store over HTTP. Its address stays the same after StopServing().
  void Serve(Duration latency = {});
  std::string StoreUrl() const { return server_->url(); }
  void StopServing() { server_.reset(); }
  // The requests for paths that start with `prefix`, since the node was last made cold.
  std::vector<ServedRequest> Requests(std::string_view prefix = "");
  uint64_t BytesServed(std::string_view prefix = "");

 private:
  std::mutex mutex_;  // Guards requests_.
  std::vector<ServedRequest> requests_;
  uint16_t port_ = 0;
  std::optional<ShapedStore> server_;
  std::list<Mount> mounts_;
  int trees_ = 0;
};

// `count` files of `size` random bytes, whose names sort as their numbers do.
Files RandomFiles(uint64_t seed, size_t count, size_t size);
std::string FileName(size_t number);

// Wraps the command so that it runs as an unprivileged user.
Words AsNobody(Words command);

testing::AssertionResult Holds(const Path& directory, const Files& files);
// The errno of reading the whole file, or 0.
int ErrorOfReading(const Path& file);
// Whether the program ended with `status`, and one line that holds all of `phrases`.
testing::AssertionResult Refuses(const CommandResult& result, int status, const Words& phrases);

}  // namespace dsec
