// The framing on a guest's one serial port, which carries both the agent's stream and the requests
// to the supervisor. A serial port has no connections, so a server that is killed may leave half a
// packet in either direction.
//
// A packet is its kind, a 16-bit length, that many bytes, and a final byte that is not zero. To
// resynchronize, a new server sends enough zeros to complete any partial packet, and then a
// handshake. A packet whose final byte is zero is dropped. The guest echoes the handshake, and the
// node skips everything that comes before the echo.
#pragma once

#include "launcher/agent/channel.h"

namespace dsec::guest {

enum class PacketKind : char {
  kStream = 's',     // Bytes to or from the agent.
  kRequest = 'o',    // A request or its reply.
  kPart = 'p',       // A leading part of a long request or reply.
  kHandshake = 'g',  // Holds a nonce, and restarts the agent's stream.
};

struct Packet {
  PacketKind kind = PacketKind::kStream;
  std::string content;
};

class Packets {
 public:
  // A request or reply that is longer than `max_bytes` counts as malformed.
  Packets(Fd port, size_t max_bytes) : port_(std::move(port)), max_bytes_(max_bytes) {}

  // The caller does the I/O, with the channel's Fill() and Flush().
  agent::Channel& port() { return port_; }

  void Send(PacketKind kind, std::string_view content);
  // Only the node calls this.
  void SendHandshake();
  // Returns the next complete packet, with any kPart packets joined to it. Throws kDamaged if the
  // input is malformed.
  std::optional<Packet> Next();

 private:
  bool SkipToHandshake();

  agent::Channel port_;
  const size_t max_bytes_;
  std::string parts_;
  std::string awaited_handshake_;
  uint64_t skipped_ = 0;
};

}  // namespace dsec::guest
