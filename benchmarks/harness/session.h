// The scratch space and the shaped stores that one run of dsec-bench uses.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/mount.h"
#include "benchmarks/harness/sample.h"
#include "benchmarks/stores/shaped_store.h"

namespace dsec {

// A session enters a private mount namespace, and so needs root. Create one per process, before
// starting any thread.
class Session {
 public:
  // The scratch space is created below `parent`, or in the temporary directory if `parent` is
  // empty.
  Session(const Path& parent, const std::optional<std::string>& request_log);

  const Path& scratch() const { return scratch_.path(); }
  // Returns an empty directory that lasts as long as the session.
  Path NewDirectory() const;

  // Waits until all prepared files are on disk, so that their writeback disturbs no run.
  void Settle() const;

  // Serves the file or directory `target` as the object `key` in every shaped store.
  void Publish(const std::string& key, const Path& target) const;
  std::string Url(const Shape& shape, const std::string& key);

  // Runs `work`, and adds to its sample what the store of that shape served meanwhile. The detail
  // "pack_bytes" counts the bytes served from packs, and "distinct_pack_bytes" counts each such
  // byte once.
  Sample CountTraffic(const Shape& shape, const std::function<Sample()>& work);

  // Adds a line to the request log, if there is one.
  void Log(const std::string& line) const;

 private:
  ShapedStore& StoreOf(const Shape& shape);

  Fd log_;
  TemporaryDirectory scratch_;
  // Detaching this also detaches everything still mounted in the scratch space.
  Mount scratch_mount_;

  std::mutex mutex_;  // Guards `served_`.
  std::vector<ServedRequest> served_;

  std::map<std::string, std::unique_ptr<ShapedStore>> stores_;
};

// Returns the bytes in the responses to `requests`, counting each byte of an object once.
uint64_t DistinctBytes(std::vector<ServedRequest> requests);

}  // namespace dsec
