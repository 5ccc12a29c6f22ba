#pragma once

#include <string_view>

namespace dsec {

// The size of the chunk that starts `data`. Cuts depend on nearby content alone, so an insertion
// changes only the chunks around it. `data` holds at least recipe::kLargestChunk bytes, unless it
// is all that is left before a hole or the file's end.
size_t NextChunkSize(std::string_view data);

}  // namespace dsec
