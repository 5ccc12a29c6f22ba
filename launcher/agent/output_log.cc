#include "launcher/agent/output_log.h"

#include <fmt/core.h>
#include <algorithm>
#include <bit>

namespace dsec::agent {
namespace {

bool ContinuesCharacter(char byte) { return (byte & 0xC0) == 0x80; }

// Removes an incomplete UTF-8 character from the end of `text`.
void TrimCutCharacter(std::string& text) {
  for (size_t length = 1; length <= std::min<size_t>(3, text.size()); ++length) {
    const auto byte = static_cast<uint8_t>(text[text.size() - length]);
    if (ContinuesCharacter(static_cast<char>(byte))) continue;
    if (static_cast<size_t>(std::countl_one(byte)) > length) text.erase(text.size() - length);
    return;
  }
}

}  // namespace

OutputLog::OutputLog(uint64_t limit, bool paced)
    : head_limit_(limit / 2), tail_limit_(limit - head_limit_) {
  if (paced) consumed_ = 0;
}

void OutputLog::Append(std::string_view data) {
  const std::string_view for_head = data.substr(0, head_limit_ - head_.size());
  head_ += for_head;
  rest_.offset += for_head.size();
  rest_.data += data.substr(for_head.size());

  uint64_t needed = tail_limit_;
  if (consumed_) needed = std::max(needed, rest_.end() - *consumed_);
  // Dropping bytes copies the ones that stay, so wait until at least as many can be dropped.
  if (rest_.data.size() < 2 * needed + kPieceBytes) return;
  const size_t dropped = rest_.data.size() - needed;
  rest_.data.erase(0, dropped);
  rest_.offset += dropped;
}

bool OutputLog::IsFull() const { return consumed_ && rest_.end() - *consumed_ >= 2 * kPieceBytes; }

void OutputLog::Consume(uint64_t offset) {
  if (consumed_) consumed_ = std::min(offset, rest_.end());
}

Piece OutputLog::From(uint64_t offset) const { return PieceFrom(head_, rest_, offset); }

KeptOutput OutputLog::Kept() const {
  size_t skipped = rest_.data.size() - std::min<size_t>(rest_.data.size(), tail_limit_);
  KeptOutput kept{head_};
  if (rest_.offset + skipped > head_.size()) {
    TrimCutCharacter(kept.head);
    const size_t most = std::min(skipped + 3, rest_.data.size());
    while (skipped < most && ContinuesCharacter(rest_.data[skipped])) ++skipped;
  }
  kept.tail = {rest_.offset + skipped, rest_.data.substr(skipped)};
  return kept;
}

std::string OmissionMarker(uint64_t omitted) {
  return fmt::format("\n[dsec: {} bytes omitted]\n", omitted);
}

std::string AsText(KeptOutput kept) {
  const uint64_t omitted =
      kept.tail.offset - std::min<uint64_t>(kept.tail.offset, kept.head.size());
  const std::string marker = omitted > 0 ? OmissionMarker(omitted) : "";
  kept.head.reserve(kept.head.size() + marker.size() + kept.tail.data.size());
  return std::move(kept.head.append(marker).append(kept.tail.data));
}

Piece PieceFrom(std::string_view head, const Piece& tail, uint64_t offset) {
  if (offset < head.size()) return {offset, std::string(head.substr(offset, kPieceBytes))};
  if (offset >= tail.end()) return {offset};
  offset = std::max(offset, tail.offset);
  return {offset, tail.data.substr(offset - tail.offset, kPieceBytes)};
}

}  // namespace dsec::agent
