#include "launcher/backends/vm/guest/packets.h"

#include "base/error.h"
#include "base/files.h"
#include "base/units.h"
#include "layerstore/core/little_endian.h"

namespace dsec::guest {
namespace {

constexpr size_t kPacketHeaderBytes = 3;
// With its header and final byte, a full packet is the most that Linux writes to a port at once.
constexpr size_t kMaxContentBytes = 32 * kKiB - kPacketHeaderBytes - 1;
constexpr char kEnd = '.';
// This is more than a guest can have had in flight to the previous server.
constexpr uint64_t kMaxSkippedBytes = 64 * kMiB;

std::string Encode(PacketKind kind, std::string_view content) {
  std::string packet(1, static_cast<char>(kind));
  Append(packet, static_cast<uint16_t>(content.size()));
  return packet.append(content) + kEnd;
}

}  // namespace

void Packets::Send(PacketKind kind, std::string_view content) {
  for (; content.size() > kMaxContentBytes; content.remove_prefix(kMaxContentBytes)) {
    port_.SendBytes(Encode(kind == PacketKind::kRequest ? PacketKind::kPart : kind,
                           content.substr(0, kMaxContentBytes)));
  }
  port_.SendBytes(Encode(kind, content));
}

void Packets::SendHandshake() {
  awaited_handshake_ = Encode(PacketKind::kHandshake, RandomHex(16));
  port_.SendBytes(std::string(kPacketHeaderBytes + kMaxContentBytes + 1, '\0') +
                  awaited_handshake_);
}

bool Packets::SkipToHandshake() {
  const std::string_view bytes = port_.unread();
  if (const size_t found = bytes.find(awaited_handshake_); found != std::string_view::npos) {
    port_.Consume(found + std::exchange(awaited_handshake_, {}).size());
    return true;
  }
  const size_t stale = bytes.size() - std::min(bytes.size(), awaited_handshake_.size());
  port_.Consume(stale);
  skipped_ += stale;
  if (skipped_ > kMaxSkippedBytes) Fail(ErrorKind::kDamaged, "the handshake was not answered");
  return false;
}

std::optional<Packet> Packets::Next() {
  if (!awaited_handshake_.empty() && !SkipToHandshake()) return {};
  while (true) {
    port_.Consume(std::min(port_.unread().find_first_not_of('\0'), port_.unread().size()));
    const std::string_view bytes = port_.unread();
    if (bytes.empty()) return {};
    if (std::string_view("sopg").find(bytes[0]) == std::string_view::npos) {
      Fail(ErrorKind::kDamaged, "a packet has an unknown kind");
    }
    if (bytes.size() < kPacketHeaderBytes) return {};
    const size_t size = Load<uint16_t>(&bytes[1]);
    if (size > kMaxContentBytes) Fail(ErrorKind::kDamaged, "a packet is too long");
    if (bytes.size() <= kPacketHeaderBytes + size) return {};
    Packet packet{static_cast<PacketKind>(bytes[0]),
                  std::string(bytes.substr(kPacketHeaderBytes, size))};
    const char end = bytes[kPacketHeaderBytes + size];
    port_.Consume(kPacketHeaderBytes + size + 1);
    if (end == '\0') continue;
    if (end != kEnd) Fail(ErrorKind::kDamaged, "a packet lacks its final byte");

    if (packet.kind == PacketKind::kHandshake) parts_.clear();
    if (packet.kind == PacketKind::kRequest) packet.content.insert(0, std::exchange(parts_, {}));
    if (packet.kind != PacketKind::kPart) return packet;
    parts_ += packet.content;
    if (parts_.size() > max_bytes_) Fail(ErrorKind::kDamaged, "an answer is too long");
  }
}

}  // namespace dsec::guest
