// The sources that a layer can be built from. Each function adds a source's entries to a tree, and
// streams their bytes to the store as it goes. Errors name the entry.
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

// Reads a tar, compressed or not, in which ".wh." entries are whiteouts. Consumes all of `input`.
void ReadTar(ByteStream input, const SourceSink& sink);

// Reads a directory without following links. Fails if a file changes while it is read.
void ReadDirectory(const Path& directory, const SourceSink& sink);

// Reads an overlayfs writable layer that was mounted on `lower`. The sink's tree must have the same
// lower layers, no prefix, and `directories_replace_links` set.
void ReadWritableLayer(const Path& directory, const MergedTree& lower,
                       const PathSelection& selection, const SourceSink& sink);
// Reads a writable layer from a tar, which must hold its whiteouts and marks as they were on disk.
void ReadWritableLayer(ByteStream tar, const MergedTree& lower, const PathSelection& selection,
                       const SourceSink& sink);

// These are for an image such as mkfs.erofs makes. Reading one needs root.
bool IsErofsImage(int file);
void ReadErofsImage(int file, const SourceSink& sink);

}  // namespace dsec
