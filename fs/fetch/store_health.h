// Tells a store that is failing or slow from one that only has much to deliver.
#pragma once

#include <mutex>
#include <optional>

#include "fs/fetch/wait_history.h"

namespace dsec {

// A store is in trouble while it has requests and begins to answer none of them promptly. A reader
// cannot cause that by reading much, so it may excuse a command that ran out of time. Safe for
// concurrent use.
class StoreHealth {
 public:
  using Time = WaitHistory::Time;
  static constexpr Duration kPrompt{400};

  // Each NoteRequest() must be followed by one NoteAnswer(), at the first byte or the error.
  void NoteRequest(Time now);
  void NoteAnswer(Time sent, Time now, bool failed);

  Duration TroubledSince(Time since, Time now) const;

 private:
  // These two require mutex_.
  Time EndOfSpell(Time now) const;
  void EndSpell(Time end);

  mutable std::mutex mutex_;  // Guards all below.
  WaitHistory past_;
  size_t unanswered_ = 0;
  // When the present spell without a prompt answer began, and until when it lasts with no request.
  std::optional<Time> spell_start_;
  Time spell_lasts_until_;
};

}  // namespace dsec
