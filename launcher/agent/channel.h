#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec::agent {

// Frames on a stream, with no call that blocks.
class Channel {
 public:
  explicit Channel(Fd stream);

  int fd() const { return stream_.get(); }

  // Both return false once the peer has gone.
  bool Fill();
  bool Flush();

  // The next whole frame that Fill() has read. It lasts until the next call. Throws kDamaged if one
  // is too long.
  std::optional<std::string_view> Next();
  // Queues a frame for Flush().
  void Send(std::string_view frame);
  size_t unsent() const { return outgoing_.size() - sent_; }

  // The same without frames, for whoever only passes them on.
  std::string_view unread() const { return std::string_view(incoming_).substr(taken_); }
  void Consume(size_t bytes);
  void SendBytes(std::string_view bytes);

  // For poll().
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
