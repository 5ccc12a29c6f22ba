#pragma once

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

  // The next whole frame that Fill() has read. Throws kDamaged if one is too long.
  std::optional<std::string> Next();
  // Queues a frame for Flush().
  void Send(std::string_view frame);
  size_t unsent() const { return outgoing_.size() - sent_; }

 private:
  Fd stream_;
  std::string incoming_;
  size_t taken_ = 0;
  std::string outgoing_;
  size_t sent_ = 0;
};

}  // namespace dsec::agent
