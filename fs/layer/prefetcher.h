// How a layer tells its profile about jobs and reads. fs/prefetch/ implements this.
#pragma once

#include <optional>
#include <span>

#include "base/cleanup.h"
#include "fs/fetch/chunk_index.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/profile.h"

namespace dsec {

struct LayerMount {
  Path path;               // Empty if the layer is not mounted.
  bool flat = false;       // Whether `path` is the layer's flat file instead of its directory tree.
  bool inherited = false;  // If an earlier worker made it, we do not know what its page cache has.
};

// No call waits for a store. Safe for concurrent use.
class Prefetcher {
 public:
  struct Job {
    // Not set for a plain mount or a server's sandbox, in which any command may run.
    std::optional<uint64_t> command;
    std::optional<Environment> lender;
    std::vector<std::string> words;  // The command itself, which is never stored.
  };

  enum class Read {
    kWarming,   // The prefetcher itself has asked the kernel for these pages.
    kForeseen,  // A profile predicts the job well, so guessing would be wasted.
    kSurprise,
  };

  virtual ~Prefetcher() = default;

  // Notes that a job is about to start. It ends when the result is destroyed. A warm start sends no
  // request to the store.
  virtual Cleanup BeginJob(Job job) = 0;
  // Says where the layer is mounted, so that the page cache can be warmed too.
  virtual void SetMount(LayerMount mount) = 0;
  // Call this when the node turns out to lack the layer's metadata.
  virtual void OnDownload() = 0;
  // Call this for each read of the device. `is_miss` says that the node lacks one of the chunks,
  // and is not fetching it.
  virtual Read OnRead(std::span<const IndexedChunk> chunks, bool is_miss) = 0;
  // Call this for a large file whose read was a surprise. Other layers may have run the same file.
  virtual void OnUnknownFile(const Trace::File& file) = 0;
  // Publishes what has been recorded, if that is due or `now` is set. Call this often.
  virtual void Publish(bool now) = 0;
  virtual bool IsPublishing() const = 0;
};

}  // namespace dsec
