// Records failed reads, so that a command's failure can be attributed to the store.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/thread_pool.h"
#include "layerstore/core/names.h"

namespace dsec {

// Keeps the time of each layer's last failed read, for each pid namespace that was waiting. The
// server uses this to tell which commands were hit by the failure and which were not. The records
// are files, so they survive a restart of the worker. Safe for concurrent use.
class FailedReads {
 public:
  // Pass this as the pid namespace to match every reader.
  static constexpr uint64_t kAnyReader = 0;

  // If `directory` is empty, nothing is recorded.
  explicit FailedReads(Path directory) : directory_(std::move(directory)) {}

  // Finds out who is waiting for the read, records the failure, and only then calls `tell_reader`,
  // on any thread. `asker` is a thread that is known to be waiting, or 0.
  void Note(const LayerRef& layer, const Error& error, pid_t asker,
            std::function<void()> tell_reader);
  std::optional<std::string> Find(const std::vector<LayerRef>& layers, uint64_t pid_namespace,
                                  int64_t since_unix_milliseconds) const;

  void AwaitIdle() { writer_.AwaitIdle(); }

 private:
  struct Failure {
    LayerRef layer;
    std::string reason;
    pid_t asker = 0;
    std::function<void()> tell_reader;
  };

  void NoteAllThatWait();
  void Write(const Failure& failure, const std::set<uint64_t>& readers) const;

  const Path directory_;

  std::mutex mutex_;  // Guards waiting_.
  std::vector<Failure> waiting_;

  ThreadPool writer_{1};
};

}  // namespace dsec
