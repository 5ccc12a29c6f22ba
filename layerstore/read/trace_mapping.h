// Translates between a trace, which names files, and offsets on a layer's data device.
#pragma once

#include <vector>

#include "layerstore/format/chunk_list.h"
#include "layerstore/format/erofs_reader.h"
#include "layerstore/format/profile.h"

namespace dsec {

// A trace applied to a layer, which may differ from the layer that it was recorded on.
struct MappedTrace {
  // The parts of the device that the job would read in this layer, in order.
  std::vector<ByteRange> ranges;

  // For each of `ranges`, the same part as an offset in a file.
  struct Place {
    uint32_t file = 0;
    uint64_t offset = 0;
    bool to_end = false;
    size_t read = 0;  // An index into the trace's reads.
  };
  std::vector<Place> places;
  // The current path of each of the trace's files, or empty if it was not found.
  std::vector<std::string> paths;
};

// Maps the trace onto `image`. Each file is looked for at its recorded path, and otherwise
// by its name anywhere in the tree.
MappedTrace MapTrace(const Trace& trace, const ErofsReader& image);

// Makes a trace with the files and reads for `chunks`. The caller fills in the indexes.
Trace TraceOf(const std::vector<Chunk>& chunks, const ErofsReader& image);

}  // namespace dsec
