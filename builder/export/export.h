// Writes an environment's merged tree as one file, for programs that cannot read a store.
#pragma once

#include <functional>
#include <string>

#include "builder/export/output_file.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

struct ExportSink {
  OutputFile& file;  // The caller commits the file.
  // Called often. It may throw to stop the export.
  std::function<void()> tick;
  // Called for each thing that the output format cannot hold.
  std::function<void(const std::string& message)> warn;
};

// Writes a PAX tar, with sparse files in GNU's format.
void ExportTar(const StoredTree& tree, const ExportSink& sink);
// Writes a self-contained EROFS image, with the file data after the metadata.
void ExportErofs(const StoredTree& tree, const ExportSink& sink);

}  // namespace dsec
