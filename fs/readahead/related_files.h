// Guesses which small files are read together: the other modules of a package, or the other headers
// of a library.
#pragma once

#include <map>
#include <vector>

#include "fs/readahead/file_map.h"

namespace dsec {

// Files count as related if they have the same name or the same ending, and they are near each
// other in the tree. Each miss below a directory makes it likelier that more of that directory is
// needed.
class RelatedFiles {
 public:
  // `map` must outlive this object.
  explicit RelatedFiles(const FileMap& map) : map_(map), selected_(map.files().size()) {}

  // Returns the files to fetch after a miss in `missed`, nearest first. No file is returned twice.
  // `unit` is how many bytes are worth fetching to avoid one miss, and `limit` bounds the total.
  std::vector<const FileMap::File*> OnMiss(const FileMap::File& missed, uint64_t unit,
                                           uint64_t limit);

 private:
  // Selects files near `missed` whose whole name, or else whose ending, is `key`.
  void Widen(const FileMap::File& missed, std::string_view key, bool is_name, uint64_t unit,
             uint64_t limit, std::vector<const FileMap::File*>& chosen);

  const FileMap& map_;
  std::vector<bool> selected_;
  // For each directory and each name or ending, the misses at and below it.
  std::map<std::pair<uint32_t, std::string_view>, uint64_t> misses_;
};

}  // namespace dsec
