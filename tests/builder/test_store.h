// Builds layers in this process, and reads them back without mounting them.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "builder/layer/build.h"
#include "layerstore/read/stored_layer.h"
#include "tests/support/tar_writer.h"

namespace dsec {

class TestStore {
 public:
  // By default the store is in a temporary directory.
  explicit TestStore(const Path& directory = {});

  const Path& path() const { return path_; }
  ObjectStore& objects() const { return *stores_.front(); }

  Digest BuildFrom(const std::string& name, const Path& source, BuildOptions options = {}) const;
  Digest Build(const std::string& name, const std::string& tar, BuildOptions options = {}) const;

  StoredTree Load(const std::string& environment) const;
  // The merged tree, as "bin/ bin/sh=BYTES lib->TARGET". A directory's mode follows unless it is
  // 755.
  std::string Show(const std::string& environment) const;
  // The size of all packs.
  uint64_t PackBytes() const;

 private:
  TemporaryDirectory scratch_;
  Path path_;
  StoreList stores_;
};

// The layer's data device, with every chunk verified.
std::string DeviceOf(const StoredLayer& layer);
std::string ContentOf(const StoredTree& tree, const MergedTree::Node& file);

// What `command` prints when given `input`.
std::string Filter(const std::vector<std::string>& command, std::string_view input = {});

}  // namespace dsec
