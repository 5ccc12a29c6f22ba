// Verifies the content of a store, and repairs it from another store.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/core/names.h"

namespace dsec {

struct VerifyOptions {
  std::vector<LayerRef> names;  // If empty, every name and pin.
  std::shared_ptr<ObjectStore> repair_from;
  bool with_fsck = true;
  // Called on any thread, but never concurrently.
  std::function<void(size_t layers_done, size_t layers, uint64_t bytes)> on_progress;
};

struct VerifyReport {
  struct Damage {
    std::string name;  // The name of a damaged layer or ref.
    std::vector<std::string> used_by;
    std::vector<std::string> problems;
    std::vector<std::string> files;
    bool repaired = false;
  };

  size_t names = 0;
  size_t layers = 0;
  uint64_t checked_bytes = 0;
  std::vector<Damage> damage;
  std::vector<std::string> notes;
};

// Damage is returned in the report. Throws if a store cannot be read, or a given name does not
// exist.
VerifyReport Verify(const std::shared_ptr<ObjectStore>& store, const VerifyOptions& options);

}  // namespace dsec
