// Sends and receives the frames of protocol.h without blocking.
#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec::agent {

// A byte stream that carries length-prefixed frames. No call blocks.
class Channel {
 public:
  explicit Channel(Fd stream);

  int fd() const { return stream_.get(); }

  // Fill() reads what has arrived, and Flush() writes what is queued. Both return false once the
  // peer has gone.
  bool Fill();
  bool Flush();

  // Returns the next complete frame that Fill() has read. The view is valid until the next call.
  // Throws kDamaged if the frame is too long.
  std::optional<std::string_view> Next();
  // Queues a frame for Flush().
  void Send(std::string_view frame);
  size_t unsent() const { return outgoing_.size() - sent_; }

  // Access to the raw bytes, for a relay that forwards frames without parsing them.
  std::string_view unread() const { return std::string_view(incoming_).substr(taken_); }
  void Consume(size_t bytes);
  void SendBytes(std::string_view bytes);

  // Returns the entry to pass to poll() for this channel.
  pollfd Watch(bool reads) const {
    return {fd(), static_cast<short>((reads ? POLLIN : 0) | (unsent() > 0 ? POLLOUT : 0))};
  }

 private:
  Fd stream_;
  std::string incoming_;
  size_t taken_ = 0;
  std::string outgoing_;
  size_t sent_ = 0;
};

}  // namespace dsec::agent
