#pragma once

#include <stop_token>

#include "builder/tar/byte_stream.h"

namespace dsec {

// Waits while the reader is behind, and throws once the reader has gone.
using PieceWriter = std::function<void(std::string_view)>;
using Producer = std::function<void(const PieceWriter& write, const std::stop_token& stop)>;

// What `produce` writes on a thread of its own, a few MiB ahead at most. Its error is thrown to the
// reader, on whose thread `tick` is called. Dropping the stream stops the thread.
ByteStream ThreadedStream(Producer produce, std::function<void()> tick);

}  // namespace dsec
