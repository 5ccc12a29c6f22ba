// A temporary directory store for one trial.
#pragma once

#include <string>

#include "benchmarks/harness/node.h"

namespace dsec {

// The store comes with a root directory for the builder that writes to it.
class TrialStore {
 public:
  explicit TrialStore(const Path& parent) : directory_(parent) {}

  Path path() const { return directory_.path() / "store"; }
  Path builder_root() const { return path().native() + ".builder"; }

  // `source` is a path, or "-" for the tar that `feed` writes. The detail "added_bytes" is how much
  // the store grew.
  Sample Build(const std::string& layer, const Path& source,
               const std::function<void(int fd)>& feed = nullptr) const;
  // Returns a DSec command that is set to use this store.
  Launch Command(Words command) const;

 private:
  TemporaryDirectory directory_;
};

// Returns the total size of the files below `directory`, or 0 if it does not exist.
double BytesUnder(const Path& directory);

}  // namespace dsec
