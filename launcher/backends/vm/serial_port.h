// The node's end of a guest's serial port, which carries the agent's stream and the requests to the
// guest's supervisor. Nothing that the guest sends is trusted.
#pragma once

#include <condition_variable>

#include "base/units.h"
#include "launcher/agent/client.h"
#include "launcher/backends/vm/guest/packets.h"

namespace dsec {

class Qemu;

// The agent client lives as long as this object, while the port underneath is replaced at each
// pause and resume. If a port closes or carries malformed data, the client is closed. The caller
// must serialize calls.
class GuestSerialPort {
 public:
  // While the stream is forwarded, the agent client is also closed if the guest sends nothing for
  // `max_silence`.
  GuestSerialPort(agent::ClientPoller& poller, Duration max_silence);
  ~GuestSerialPort() { Detach(); }

  const std::shared_ptr<agent::Client>& agent() const { return agent_; }

  // The agent's stream starts on the first port, and continues on each later one. `qemu` must
  // live until Detach().
  void Attach(Fd port, const Qemu& qemu);
  void Detach() noexcept;
  // Turns forwarding of the agent client's bytes on or off. They are queued while it is off, which
  // it is at first.
  void ForwardStream(bool on);

  // Call() and Tell() send the requests in guest/protocol.h. Only Call() waits for the reply.
  template <typename Message>
  typename Message::Reply Call(const Message& message, Duration timeout) {
    return agent::Client::Decode<Message>(Await(Tell(message), timeout));
  }
  template <typename Message>
  uint64_t Tell(const Message& message) {
    return Post(Header(Message::kType) + EncodeFields(message));
  }

 private:
  uint64_t Post(std::string message);
  agent::Response Await(uint64_t id, Duration timeout);
  void ResumeIfPaused() const;
  void ForwardLoop(const Qemu& qemu) noexcept;
  void ForwardOnce();
  void CheckHeartbeat();

  const Duration max_silence_;
  std::shared_ptr<agent::Client> agent_;
  Fd wake_;
  bool sent_handshake_ = false;
  std::thread thread_;

  std::mutex mutex_;  // Guards all members below.
  std::optional<agent::Channel> stream_;
  std::optional<guest::Packets> packets_;
  bool forwarding_ = false;
  bool stopping_ = false;
  uint64_t last_id_ = 0;
  agent::Response last_answer_;
  Clock::time_point next_heartbeat_;
  int missed_heartbeats_ = 0;
  std::string problem_;
  std::condition_variable answered_;
};

}  // namespace dsec
