// A guest's one serial port carries the agent's stream and the supervisor's orders. It has no
// connections: a server that is killed may leave half a packet in either direction.
//
// A packet is its kind, a 16-bit length, that many bytes, and a byte that is not zero. A greeting
// starts with enough zeros to end any packet, and one that ends in a zero is dropped. The guest
// repeats the greeting, and the node skips all that comes before that.
#pragma once

#include "launcher/agent/channel.h"

namespace dsec::guest {

enum class PacketKind : char {
  kStream = 's',    // Bytes to or from the agent.
  kOrder = 'o',     // Or its answer.
  kPart = 'p',      // Goes in front of the next order.
  kGreeting = 'g',  // Holds a nonce. The agent's stream starts anew.
};

struct Packet {
  PacketKind kind = PacketKind::kStream;
  std::string content;
};

class Packets {
 public:
  // A longer order than `most_bytes` is garbage.
  Packets(Fd port, size_t most_bytes) : port_(std::move(port)), most_bytes_(most_bytes) {}

  // For Fill() and Flush().
  agent::Channel& port() { return port_; }

  void Send(PacketKind kind, std::string_view content);
  // For the node.
  void Greet();
  // Never a kPart. Throws kDamaged on garbage.
  std::optional<Packet> Next();

 private:
  bool SkipToGreeting();

  agent::Channel port_;
  const size_t most_bytes_;
  std::string parts_;
  std::string awaited_;
  uint64_t skipped_ = 0;
};

}  // namespace dsec::guest
