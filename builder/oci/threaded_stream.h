// Turns code that pushes bytes, such as a download, into a stream that the reader pulls from.
#pragma once

#include <stop_token>

#include "builder/tar/byte_stream.h"

namespace dsec {

// Blocks while the reader is behind, and throws once the stream has been destroyed.
using PieceWriter = std::function<void(std::string_view)>;
using Producer = std::function<void(const PieceWriter& write, const std::stop_token& stop)>;

// Runs `produce` on its own thread, at most a few MiB ahead of the reader. An exception from
// `produce` is rethrown to the reader. `tick` is called on the reader's thread. Destroying the
// stream stops the producer.
ByteStream ThreadedStream(Producer produce, std::function<void()> tick);

}  // namespace dsec
