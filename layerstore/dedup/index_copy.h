#pragma once

#include <memory>
#include <optional>

#include "base/files.h"
#include "layerstore/publish/index_log.h"

namespace rocksdb {
class DB;
}

namespace dsec {

// A builder's copy of one store's index, in RocksDB, as it was when this was made. Any number of
// processes may share one. Safe for concurrent use.
class IndexCopy {
 public:
  // Brings the copy beneath `copies` up to date, by reading only what the log has gained. A damaged
  // one is made anew. If `copies` is empty or cannot be written, a temporary one is used.
  IndexCopy(IndexLog& log, const Path& copies);
  ~IndexCopy();

  // The newest pack with that chunk among its samples. The result has no samples.
  std::optional<IndexedPack> Find(const Digest& chunk) const;

 private:
  void Refresh(IndexLog& log, const Path& directory);

  std::optional<TemporaryDirectory> temporary_;
  std::unique_ptr<rocksdb::DB> database_;  // Null while the index is empty.
};

}  // namespace dsec
