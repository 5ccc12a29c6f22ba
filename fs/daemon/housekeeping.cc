#include "fs/daemon/housekeeping.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "fs/log/log.h"

namespace dsec {
namespace {

constexpr uint64_t kLargestLog = 16 * kMiB;

struct KeptLayer {
  Digest digest;
  std::vector<Path> files;
  uint64_t size = 0;
  int64_t used = 0;
};

// The name of each of a layer's files starts with the layer's digest.
std::vector<KeptLayer> ListKeptLayers(const Path& directory) {
  std::vector<KeptLayer> layers;
  for (const std::string& name : ListDirectory(directory)) {
    const auto bytes = FromHex(name.substr(0, name.find('.')));
    struct stat status{};
    if (!bytes || bytes->size() != Digest::kSize || lstat((directory / name).c_str(), &status) != 0)
      continue;
    if (layers.empty() || layers.back().digest.bytes() != *bytes)
      layers.push_back({Digest(bytes->data())});
    KeptLayer& layer = layers.back();
    layer.files.push_back(directory / name);
    layer.size += status.st_size;
    layer.used = std::max<int64_t>(layer.used, status.st_mtime);
  }
  return layers;
}

bool IsOlder(int64_t time, Duration than) {
  return std::chrono::seconds(UnixSeconds() - time) > than;
}

}  // namespace

void TrimMetadata(const NodeRoot& root, LayerTable& layers, Duration time_to_live, uint64_t limit) {
  std::vector<KeptLayer> kept = ListKeptLayers(root.layers());
  std::ranges::sort(kept, std::greater(), &KeptLayer::used);
  uint64_t total = 0;
  for (const KeptLayer& layer : kept) {
    layers.IfUnused(layer.digest, [&] {
      total += layer.size;
      if (total <= limit && !IsOlder(layer.used, time_to_live)) return;
      for (const Path& file : layer.files) unlink(file.c_str());
      Log(Severity::kInfo, "metadata_removed", {{"layer", layer.digest.ToString()}});
    });
  }
}

void TrimNames(const NodeRoot& root, Duration time_to_live) {
  for (const std::string& name : ListDirectory(root.names())) {
    const Path file = root.names() / name;
    struct stat status{};
    if (lstat(file.c_str(), &status) == 0 &&
        IsOlder(std::max(status.st_mtime, status.st_atime), time_to_live))
      unlink(file.c_str());
  }
}

void RotateLog(const NodeRoot& root) {
  std::error_code failed;
  if (const uint64_t size = file_size(root.log(), failed); failed || size <= kLargestLog) return;
  copy_file(root.log(), root.log().native() + ".old",
            std::filesystem::copy_options::overwrite_existing, failed);
  resize_file(root.log(), 0, failed);
}

}  // namespace dsec
