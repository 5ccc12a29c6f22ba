// Stores a job's output within the output limit.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "launcher/agent/protocol.h"

namespace dsec::agent {

// Keeps the head and the tail of an output stream, so that its memory is bounded by the limit.
class OutputLog {
 public:
  // If `paced` is true, no byte is dropped until Consume() reports that the reader has it.
  OutputLog(uint64_t limit, bool paced);

  void Append(std::string_view data);
  // Whether a paced log's reader is behind, so that its writer should wait.
  bool IsFull() const;
  void Consume(uint64_t offset);
  void Unpace() { consumed_.reset(); }

  // Returns the first bytes that are still kept at or after `offset`.
  Piece From(uint64_t offset) const;
  // Returns the head and the tail, which together fit the limit. No UTF-8 character is split.
  KeptOutput Kept() const;

 private:
  uint64_t head_limit_;
  uint64_t tail_limit_;
  std::optional<uint64_t> consumed_;
  std::string head_;
  Piece rest_;
};

// The text that replaces dropped output. Saved logs hold it, and their readers rely on its length.
std::string OmissionMarker(uint64_t omitted);
// Joins the head and the tail, with the marker between them if anything was dropped.
std::string AsText(KeptOutput kept);

// Returns the first bytes of `head` or `tail` that lie at or after `offset`.
Piece PieceFrom(std::string_view head, const Piece& tail, uint64_t offset);

}  // namespace dsec::agent
