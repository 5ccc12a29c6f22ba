// The place where a benchmark runs.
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

// Scratch space and shaped stores, in a private mount namespace. Needs root. Make one for a
// process, before any thread.
class Session {
 public:
  // The scratch space goes beneath `parent`, or where temporary files go if that is empty.
  Session(const Path& parent, const std::optional<std::string>& request_log);

  const Path& scratch() const { return scratch_.path(); }
  // An empty directory that lasts as long as the session.
  Path NewDirectory() const;

  // Waits until what was prepared is on disk, so that writing it back disturbs no run.
  void Settle() const;

  // Makes the file or directory `target` the object `key` of every shaped store.
  void Publish(const std::string& key, const Path& target) const;
  std::string Url(const Shape& shape, const std::string& key);

  // Runs `work`, and adds to its sample what the store of that shape served meanwhile. The detail
  // "pack_bytes" counts what it served from packs, and "distinct_pack_bytes" each such byte once.
  Sample CountTraffic(const Shape& shape, const std::function<Sample()>& work);

  // Adds a line to the request log, if there is one.
  void Log(const std::string& line) const;

 private:
  ShapedStore& StoreOf(const Shape& shape);

  Fd log_;
  TemporaryDirectory scratch_;
  Mount fence_;  // Detaching it takes along whatever is still mounted in the scratch space.

  std::mutex mutex_;  // Guards `served_`.
  std::vector<ServedRequest> served_;

  std::map<std::string, std::unique_ptr<ShapedStore>> stores_;
};

// The bytes in the bodies of `requests`, with each byte of an object counted once.
uint64_t DistinctBytes(std::vector<ServedRequest> requests);

}  // namespace dsec
