// The node's end of a guest's serial port. It trusts nothing that the guest sends.
#pragma once

#include <condition_variable>

#include "base/units.h"
#include "launcher/agent/client.h"
#include "launcher/backends/vm/guest/packets.h"

namespace dsec {

// The link to the guest's agent lasts as long as this, through any number of ports. If a port ends,
// or carries garbage, the link closes. Calls take turns.
class GuestSerialPort {
 public:
  // While the stream passes, it also closes if the guest gives no sign of life for `most_silence`.
  GuestSerialPort(agent::ClientPoller& poller, Duration most_silence);
  ~GuestSerialPort() { Detach(); }

  const std::shared_ptr<agent::Client>& agent() const { return link_; }

  // The agent's stream starts with the first port, and goes on with each later one.
  void Attach(Fd port);
  void Detach() noexcept;
  // What the link sends waits unless this is on, which at first it is not.
  void PassStream(bool on);

  // For the orders of launcher/backends/vm/guest/protocol.h.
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

  std::mutex mutex_;  // Guards all below.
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
