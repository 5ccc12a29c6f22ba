// What layers are built from. Each source adds its entries to a tree, and streams their bytes to
// the store as it goes. Errors name the entry.
#pragma once

#include <functional>

#include "base/error.h"
#include "base/fd.h"
#include "builder/sources/path_selection.h"
#include "builder/sources/source_rules.h"
#include "builder/tar/byte_stream.h"
#include "builder/tree/content_writer.h"
#include "builder/tree/file_tree.h"
#include "builder/tree/recipe.h"

namespace dsec {

struct SourceSink {
  FileTree& tree;
  ContentWriter& content;
  // Called often, also inside a large file. It may throw to stop the build.
  std::function<void()> tick;
  SourceRules rules = {};
};

// A tar, compressed or not, in which ".wh." entries are whiteouts. Reads `input` to its very end.
void ReadTar(ByteStream input, const SourceSink& sink);

// Follows no link below `directory`, and fails on a file that changes while it is read.
void ReadDirectory(const Path& directory, const SourceSink& sink);

// An overlayfs writable layer that was mounted on `lower`. The tree must stand on the same, with no
// prefix and with `directories_replace_links`.
void ReadWritableLayer(const Path& directory, const MergedTree& lower,
                       const PathSelection& selection, const SourceSink& sink);
// The same from a tar of that directory, which has its whiteouts and marks as they are on disk.
void ReadWritableLayer(ByteStream tar, const MergedTree& lower, const PathSelection& selection,
                       const SourceSink& sink);

// An image such as mkfs.erofs makes. Reading it needs root.
bool IsErofsImage(int file);
void ReadErofsImage(int file, const SourceSink& sink);

}  // namespace dsec
