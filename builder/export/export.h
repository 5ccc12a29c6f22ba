// A composed tree as one file, for programs that know nothing of stores.
#pragma once

#include <functional>
#include <string>

#include "builder/export/output_file.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {

struct ExportSink {
  OutputFile& file;  // The caller commits it.
  // Called often. It may throw, which ends the export.
  std::function<void()> tick;
  // Told of whatever the format cannot hold.
  std::function<void(const std::string& message)> warn;
};

// A PAX tar, with sparse files in GNU's form.
void ExportTar(const StoredTree& tree, const ExportSink& sink);
// The flat form of one layer that has the whole tree.
void ExportErofs(const StoredTree& tree, const ExportSink& sink);

}  // namespace dsec
