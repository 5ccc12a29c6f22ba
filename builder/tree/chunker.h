// Content-defined chunking: decides where a file is cut into chunks.
#pragma once

#include <string_view>

namespace dsec {

// Returns the size of the chunk at the start of `data`. Cuts depend only on nearby content, so an
// insertion changes only the chunks around it. `data` must hold at least recipe::kLargestChunk
// bytes, or else everything up to the next hole or the end of the file.
size_t NextChunkSize(std::string_view data);

}  // namespace dsec
