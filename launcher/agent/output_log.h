#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "launcher/agent/protocol.h"

namespace dsec::agent {

// A stream's head and tail, in memory that is bounded by its limit.
class OutputLog {
 public:
  // With `paced`, nothing is dropped before Consume() has passed it.
  OutputLog(uint64_t limit, bool paced);

  void Append(std::string_view data);
  // Whether a paced log's reader is behind, so that its writer should wait.
  bool IsFull() const;
  void Consume(uint64_t offset);
  void Unpace() { consumed_.reset(); }

  // The first bytes that it still has at or after `offset`.
  Piece From(uint64_t offset) const;
  // Within the limit. Text is cut between characters.
  KeptOutput Kept() const;

 private:
  uint64_t head_limit_;
  uint64_t tail_limit_;
  std::optional<uint64_t> consumed_;
  std::string head_;
  Piece rest_;
};

// Stands where output was dropped. Logs hold this text, and their readers rely on its length.
std::string OmissionMarker(uint64_t omitted);
// Its head, the marker if anything is omitted, and its tail.
std::string AsText(KeptOutput kept);

// The first bytes of `kept` at or after `offset`.
Piece PieceFrom(std::string_view head, const Piece& tail, uint64_t offset);

}  // namespace dsec::agent
