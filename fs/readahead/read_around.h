// Chooses what to fetch around a miss within one file, when no profile predicts the job's reads.
#pragma once

#include <cstdint>
#include <map>

#include "layerstore/backends/object_store.h"

namespace dsec {

// Programs are mapped, and are read at scattered offsets: densely in some parts, and not at all in
// others. So a miss selects one unit around itself, and a larger block only where misses have
// already been frequent. Use one object for each file.
class ReadAround {
 public:
  // Returns a range of the file. `unit` is how many bytes are worth fetching to avoid one miss, and
  // `limit` bounds the range's size.
  ByteRange OnMiss(uint64_t offset, uint64_t file_size, uint64_t unit, uint64_t limit);

 private:
  uint64_t SelectedWithin(const ByteRange& range) const;

  std::map<uint64_t, uint64_t> selected_;  // Maps the start of each selected range to its end.
};

}  // namespace dsec
