#include "launcher/backends/vm/serial_port.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/socket.h"
#include "launcher/backends/vm/guest/protocol.h"
#include "launcher/backends/vm/qemu/qemu.h"

namespace dsec {
namespace {

using guest::PacketKind;

constexpr size_t kMaxReplyBytes = 2 * agent::kPieceBytes;
// One side is not read while this many bytes are waiting to be sent to the other.
constexpr size_t kMaxQueuedBytes = agent::kPieceBytes;
// Missed heartbeats are counted, not timed, so that a node which was stalled does not blame a
// guest.
constexpr int kMaxMissedHeartbeats = 4;
constexpr uint64_t kHeartbeatId = 0;

}  // namespace

GuestSerialPort::GuestSerialPort(agent::ClientPoller& poller, Duration max_silence)
    : max_silence_(max_silence),
      wake_(Check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                  "cannot create an eventfd for a guest's serial port")) {
  auto [ours, client_end] = MakeSocketPair();
  stream_.emplace(std::move(ours));
  agent_ = poller.Connect(std::move(client_end));
}

void GuestSerialPort::ResumeIfPaused() const { eventfd_write(wake_.get(), 1); }

void GuestSerialPort::Attach(Fd port, const Qemu& qemu) {
  packets_.emplace(std::move(port), kMaxReplyBytes);
  if (!std::exchange(sent_handshake_, true)) packets_->SendHandshake();
  stopping_ = false;
  thread_ = std::thread([this, &qemu] { ForwardLoop(qemu); });
}

void GuestSerialPort::Detach() noexcept {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  ResumeIfPaused();
  thread_.join();
  packets_.reset();
}

void GuestSerialPort::ForwardStream(bool on) {
  const std::scoped_lock lock(mutex_);
  forwarding_ = on;
  ResumeIfPaused();
}

uint64_t GuestSerialPort::Post(std::string message) {
  const std::scoped_lock lock(mutex_);
  if (!packets_) Fail("the VM is not running");
  packets_->Send(PacketKind::kRequest,
                 EncodeFields(agent::Request{++last_id_, std::move(message)}));
  ResumeIfPaused();
  return last_id_;
}

agent::Response GuestSerialPort::Await(uint64_t id, Duration timeout) {
  std::unique_lock lock(mutex_);
  answered_.wait_for(lock, timeout, [&] { return last_answer_.id == id || !problem_.empty(); });
  if (last_answer_.id == id) return std::exchange(last_answer_, {});
  if (!problem_.empty()) Fail("{}", problem_);
  Fail("the guest did not answer within {:g} s", std::chrono::duration<double>(timeout).count());
}

void GuestSerialPort::CheckHeartbeat() {
  if (!forwarding_) missed_heartbeats_ = 0;
  if (Clock::now() < next_heartbeat_) return;
  next_heartbeat_ = Clock::now() + max_silence_ / kMaxMissedHeartbeats;
  if (!forwarding_) return;
  if (missed_heartbeats_++ == kMaxMissedHeartbeats) {
    Fail("the guest has not answered for {:g} s",
         std::chrono::duration<double>(max_silence_).count());
  }
  const std::string nothing = Header(guest::FindDisks::kType) + EncodeFields(guest::FindDisks());
  packets_->Send(PacketKind::kRequest, EncodeFields(agent::Request{kHeartbeatId, nothing}));
}

void GuestSerialPort::ForwardOnce() {
  agent::Channel& port = packets_->port();
  const bool open = stream_->unsent() >= kMaxQueuedBytes || port.Fill();
  while (std::optional<guest::Packet> packet = packets_->Next()) {
    missed_heartbeats_ = 0;
    if (packet->kind == PacketKind::kStream) {
      stream_->SendBytes(packet->content);
    } else if (auto answer = DecodeFields<agent::Response>(packet->content, "answer");
               answer.id != kHeartbeatId) {
      last_answer_ = std::move(answer);
      answered_.notify_all();
    }
  }
  CheckHeartbeat();
  if (forwarding_ && port.unsent() < kMaxQueuedBytes) {
    stream_->Fill();
    if (!stream_->unread().empty()) packets_->Send(PacketKind::kStream, stream_->unread());
    stream_->Consume(stream_->unread().size());
  }
  stream_->Flush();
  port.Flush();
  if (!open) Fail("the VM has ended");
}

void GuestSerialPort::ForwardLoop(const Qemu& qemu) noexcept {
  std::unique_lock lock(mutex_);
  try {
    while (!stopping_) {
      const agent::Channel& port = packets_->port();
      pollfd watched[] = {{wake_.get(), POLLIN},
                          stream_->Watch(forwarding_ && port.unsent() < kMaxQueuedBytes),
                          port.Watch(stream_->unsent() < kMaxQueuedBytes),
                          {qemu.events(), POLLIN}};
      const Clock::time_point heartbeat = next_heartbeat_;
      const int64_t wait = std::chrono::ceil<Duration>(heartbeat - Clock::now()).count();
      lock.unlock();
      poll(watched, std::size(watched), static_cast<int>(std::clamp<int64_t>(wait, 0, INT32_MAX)));
      // Another thread's call may have taken the event, so also look at each heartbeat.
      if (watched[3].revents != 0 || Clock::now() >= heartbeat) qemu.ThrowIfStopped();
      lock.lock();
      if (eventfd_t count = 0; watched[0].revents != 0) eventfd_read(wake_.get(), &count);
      if ((watched[1].revents & POLLHUP) != 0) Fail("the sandbox has ended");
      ForwardOnce();
    }
    return;
  } catch (const Error& error) {
    if (!lock) lock.lock();
    const bool garbage = error.kind() == ErrorKind::kDamaged;
    problem_ = (garbage ? "the guest sent garbage: " : "") + std::string(error.what());
  }
  answered_.notify_all();
  lock.unlock();
  agent_->Lose(problem_);
}

}  // namespace dsec
