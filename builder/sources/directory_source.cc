#include "builder/sources/disk_reader.h"
#include "builder/sources/sources.h"

namespace dsec {
namespace {

void AddTree(DiskReader& reader, const SourceEntry& entry) {
  reader.Add(entry, nullptr);
  if (!entry.IsDirectory()) return;
  reader.ForEachChild(entry, [&](const SourceEntry& child) { AddTree(reader, child); });
}

}  // namespace

void ReadDirectory(const Path& directory, const SourceSink& sink) {
  DiskReader reader(directory, sink);
  AddTree(reader, reader.Root());
}

}  // namespace dsec
