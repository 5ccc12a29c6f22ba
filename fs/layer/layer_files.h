// Downloads and keeps the files that a layer needs before it can be mounted.
#pragma once

#include <functional>
#include <optional>

#include "base/files.h"
#include "base/loop.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/erofs_reader.h"
#include "layerstore/format/manifest.h"

namespace dsec {

// A node's own copy of a layer's manifest and metadata, checked against the layer's digest.
class LayerFiles {
 public:
  // Uses the copy in `directory` if it is intact. Otherwise it fetches the manifest and the
  // metadata in parallel with running `meanwhile`, so that the caller's own requests share that
  // round trip.
  LayerFiles(const Path& directory, const LayerRef& layer, const StoreList& stores,
             const std::function<void()>& meanwhile);
  // Sets the copy's modification time, which records when the layer was last used.
  ~LayerFiles();

  static bool IsIn(const Path& directory, const Digest& layer);

  const Manifest& manifest() const { return manifest_; }
  const ErofsReader& image() const { return *image_; }
  std::string_view metadata() const { return metadata_->bytes(); }
  const Path& metadata_path() const { return metadata_path_; }
  // Attaching a loop device syncs its file, which for new metadata means waiting until all of it is
  // on the disk. So a download attaches one while the file is still empty. This returns that device
  // once, if there is one.
  Loop TakeLoop() { return std::move(loop_); }

 private:
  void LoadLocal(const Digest& layer);
  void Download(const LayerRef& layer, const StoreList& stores,
                const std::function<void()>& meanwhile);

  const Path manifest_path_;
  const Path metadata_path_;
  const Path checksum_path_;
  Manifest manifest_;
  std::optional<MappedFile> metadata_;
  std::optional<ErofsReader> image_;
  Loop loop_;
};

}  // namespace dsec
