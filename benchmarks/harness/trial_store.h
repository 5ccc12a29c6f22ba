#pragma once

#include <string>

#include "benchmarks/harness/node.h"

namespace dsec {

// A directory store of one trial's own, and a machine that builds into it.
class TrialStore {
 public:
  explicit TrialStore(const Path& parent) : directory_(parent) {}

  Path path() const { return directory_.path() / "store"; }
  Path builder_root() const { return path().native() + ".builder"; }

  // `source` is a path, or "-" for what `feed` writes. The detail "added_bytes" is what the store
  // grew by.
  Sample Build(const std::string& layer, const Path& source,
               const std::function<void(int fd)>& feed = nullptr) const;
  // One of the product's commands, set to use this store.
  Launch Command(Words command) const;

 private:
  TemporaryDirectory directory_;
};

// The sizes of the files beneath `directory`, if it exists.
double BytesUnder(const Path& directory);

}  // namespace dsec
