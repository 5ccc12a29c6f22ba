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

// When a read of each layer last failed, and for whom, so that a command which met the failure is
// not blamed for it and its neighbours are not excused. The notes are files, which the next worker
// finds. Safe for concurrent use.
class FailedReads {
 public:
  // In place of a pid namespace.
  static constexpr uint64_t kAnyReader = 0;

  // With no `directory`, it notes nothing.
  explicit FailedReads(Path directory) : directory_(std::move(directory)) {}

  // Finds out who waits for the read, notes that, and only then calls `tell_reader`, on any thread.
  // `asker` is a thread that is known to wait, or 0.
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

  std::mutex mutex_;  // Guards the one below.
  std::vector<Failure> waiting_;

  ThreadPool writer_{1};
};

}  // namespace dsec
