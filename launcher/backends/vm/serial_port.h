// The node's end of a guest's serial port, which carries the agent's stream and the requests to the
// guest's supervisor. Nothing that the guest sends is trusted.
#pragma once

#include <condition_variable>

#include "base/units.h"
#include "launcher/agent/client.h"
#include "launcher/backends/vm/guest/packets.h"

namespace dsec {

// The agent client lives as long as this object, while the port underneath is replaced at each
// pause and resume. If a port closes or carries malformed data, the client is closed. The caller
// must serialize calls.
class GuestSerialPort {
 public:
  // While the stream is forwarded, the agent client is also closed if the guest sends nothing for
  // `max_silence`.
  GuestSerialPort(agent::ClientPoller& poller, Duration most_silence);
  ~GuestSerialPort() { Detach(); }

  const std::shared_ptr<agent::Client>& agent() const { return link_; }

  // The agent's stream starts on the first port, and continues on each later one.
  void Attach(Fd port);
  void Detach() noexcept;
  // Turns forwarding of the agent client's bytes on or off. They are queued while it is off, which
  // it is at first.
  void PassStream(bool on);

  // Call() and Tell() send the requests in guest/protocol.h. Only Call() waits for the reply.
  template <typename Order>
  typename Order::Reply Call(const Order& order, Duration patience) {
    return agent::Client::Decode<Order>(Await(Tell(order), patience));
  }
  template <typename Order>
  uint64_t Tell(const Order& order) {
    return Post(Header(Order::kType) + EncodeFields(order));
  }

 private:
  uint64_t Post(std::string order);
  agent::Response Await(uint64_t id, Duration patience);
  void Wake() const;
  void Pump() noexcept;
  void Advance();
  void CheckPulse();

  const Duration most_silence_;
  std::shared_ptr<agent::Client> link_;
  Fd wake_;
  bool greeted_ = false;
  std::thread thread_;

  std::mutex mutex_;  // Guards all members below.
  std::optional<agent::Channel> stream_;
  std::optional<guest::Packets> packets_;
  bool passing_ = false;
  bool stopping_ = false;
  uint64_t last_id_ = 0;
  agent::Response last_answer_;
  Clock::time_point next_pulse_;
  int missed_pulses_ = 0;
  std::string problem_;
  std::condition_variable answered_;
};

}  // namespace dsec
