// Writes environments as ordinary container images.
#pragma once

#include "base/claims.h"
#include "builder/oci/image_sink.h"
#include "layerstore/format/image_records.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

class LayerTar;

struct ExportCallbacks {
  Tick tick;  // Called often. It may throw to stop the export.
  std::function<void(const std::string& message)> warn;
};

struct ExportResult {
  Digest manifest;
  size_t layers = 0;
  size_t written = 0;  // The destination had the other layers, which were not read.
};

// Each layer becomes one OCI layer, and the image is added to the chain index of the first store.
// Safe for concurrent use. If several images have a layer in common, one writes it while the others
// wait.
class Exporter {
 public:
  explicit Exporter(StoreList stores) : stores_(std::move(stores)), layers_(stores_) {}

  // If this throws, `name` has not changed.
  ExportResult Export(const Environment& environment, ImageSink& sink, const std::string& name,
                      const ExportCallbacks& callbacks);

 private:
  ExportRecord Transfer(const LayerTar& tar, ImageSink& sink, const ExportCallbacks& callbacks,
                        ExportResult& result);
  std::optional<ExportRecord> FindRecord(const Digest& variant);
  void SaveRecord(const ExportRecord& record);

  const StoreList stores_;
  LayerCache layers_;
  Claims<Digest> transferring_;
  std::mutex mutex_;
  std::map<Digest, ExportRecord> records_;
};

}  // namespace dsec
