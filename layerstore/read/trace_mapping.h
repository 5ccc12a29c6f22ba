// From a trace's paths to a layer's device, and back.
#pragma once

#include <vector>

#include "layerstore/format/chunk_list.h"
#include "layerstore/format/erofs_reader.h"
#include "layerstore/format/profile.h"

namespace dsec {

// What a trace means on a layer that it may not have been recorded on.
struct MappedTrace {
  // For each read, whether the layer seems to have that very chunk somewhere.
  std::vector<bool> seems_unchanged;
  // Where on the device the job would read now, in order.
  std::vector<ByteRange> ranges;

  // The same, by file.
  struct Place {
    uint32_t file = 0;
    uint64_t offset = 0;
    bool to_end = false;
    size_t read = 0;  // Of the trace.
  };
  std::vector<Place> places;
  std::vector<std::string> paths;  // Where each of the trace's files is now, if it was found.
};

// Finds each file at its path, or else wherever its name has moved to. Maps the chosen reads.
MappedTrace MapTrace(const Trace& trace, const std::vector<bool>& chosen, const ErofsReader& image);

// Fills in the files and reads of a trace of `chunks`. Their stored sizes are left to the caller.
Trace TraceOf(const std::vector<Chunk>& chunks, const ErofsReader& image);

}  // namespace dsec
