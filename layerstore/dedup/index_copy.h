// A local copy of one store's deduplication index, kept in RocksDB.
#pragma once

#include <memory>
#include <optional>

#include "base/files.h"
#include "layerstore/publish/index_log.h"

namespace rocksdb {
class DB;
}

namespace dsec {

// Shows the index as it was when this object was made. Any number of processes may share the copy
// on disk. Safe for concurrent use.
class IndexCopy {
 public:
  // Brings the copy under `copies` up to date by reading only the new entries of the log. A damaged
  // copy is rebuilt. If `copies` is empty or cannot be written, a temporary directory is used.
  IndexCopy(IndexLog& log, const Path& copies);
  ~IndexCopy();

  // Returns the newest pack that has `chunk` among its samples. The result's `samples` is empty.
  std::optional<IndexedPack> Find(const Digest& chunk) const;

 private:
  void Refresh(IndexLog& log, const Path& directory);

  std::optional<TemporaryDirectory> temporary_;
  std::unique_ptr<rocksdb::DB> database_;  // Null while the index is empty.
};

}  // namespace dsec
