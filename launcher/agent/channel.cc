#include "launcher/agent/channel.h"

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "launcher/agent/protocol.h"
#include "layerstore/core/little_endian.h"

namespace dsec::agent {
namespace {

// Frees a buffer's memory, because thousands of channels are idle at any time.
void Release(std::string& buffer, size_t& used) {
  std::string().swap(buffer);
  used = 0;
}

}  // namespace

Channel::Channel(Fd stream) : stream_(std::move(stream)) {
  Check(fcntl(fd(), F_SETFL, O_NONBLOCK), "cannot set up an agent's channel");
}

bool Channel::Fill() {
  int waiting = 0;
  if (ioctl(fd(), FIONREAD, &waiting) != 0) waiting = 4096;  // A serial port gives one page.
  incoming_.erase(0, std::exchange(taken_, 0));
  const size_t before = incoming_.size();
  incoming_.resize(before + std::max(waiting, 1));
  const ssize_t count = read(fd(), incoming_.data() + before, incoming_.size() - before);
  const bool open = count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
  incoming_.resize(before + std::max<ssize_t>(count, 0));
  return open;
}

bool Channel::Flush() {
  while (unsent() > 0) {
    ssize_t count = send(fd(), outgoing_.data() + sent_, unsent(), MSG_NOSIGNAL);
    if (count < 0 && errno == ENOTSOCK) count = write(fd(), outgoing_.data() + sent_, unsent());
    if (count < 0) return errno == EAGAIN || errno == EINTR;
    sent_ += count;
  }
  Release(outgoing_, sent_);
  return true;
}

std::optional<std::string_view> Channel::Next() {
  const std::string_view rest = unread();
  if (rest.empty()) Release(incoming_, taken_);
  if (rest.size() < sizeof(uint32_t)) return std::nullopt;
  const size_t size = Load<uint32_t>(&rest.front());
  if (size > kMaxFrameBytes) Fail(ErrorKind::kDamaged, "a frame of {} bytes is too long", size);
  if (rest.size() < sizeof(uint32_t) + size) {
    // Reserve the whole frame now. Growing by doubling could take twice its size.
    incoming_.reserve(taken_ + sizeof(uint32_t) + size + kPieceBytes);
    return std::nullopt;
  }
  taken_ += sizeof(uint32_t) + size;
  return rest.substr(sizeof(uint32_t), size);
}

void Channel::Send(std::string_view frame) {
  Append(outgoing_, static_cast<uint32_t>(frame.size()));
  SendBytes(frame);
}

void Channel::Consume(size_t bytes) {
  taken_ += bytes;
  if (unread().empty()) Release(incoming_, taken_);
}

void Channel::SendBytes(std::string_view bytes) {
  if (sent_ > outgoing_.size() / 2) outgoing_.erase(0, std::exchange(sent_, 0));
  outgoing_ += bytes;
}

}  // namespace dsec::agent
