#include "fs/fetch/store_health.h"

#include <algorithm>

namespace dsec {
namespace {

// Longer than the pause between two retries, so that an outage is one spell.
constexpr Duration kAfterFailure = std::chrono::seconds(2);

}  // namespace

StoreHealth::Time StoreHealth::EndOfSpell(Time now) const {
  return unanswered_ > 0 ? now : std::min(now, spell_lasts_until_);
}

void StoreHealth::EndSpell(Time end) {
  if (spell_start_ && end - *spell_start_ > kPrompt) {
    past_.Begin(*spell_start_);
    past_.End(end);
  }
  spell_start_.reset();
}

void StoreHealth::NoteRequest(Time now) {
  const std::scoped_lock lock(mutex_);
  if (const Time end = EndOfSpell(now); end < now) EndSpell(end);
  if (!spell_start_) spell_start_ = now;
  ++unanswered_;
}

void StoreHealth::NoteAnswer(Time sent, Time now, bool failed) {
  const std::scoped_lock lock(mutex_);
  --unanswered_;
  spell_lasts_until_ = failed ? now + kAfterFailure : now;
  if (failed || now - sent > kPrompt) return;
  EndSpell(now);
  if (unanswered_ > 0) spell_start_ = now;
}

Duration StoreHealth::TroubledSince(Time since, Time now) const {
  const std::scoped_lock lock(mutex_);
  Duration troubled = past_.WaitedSince(since, now);
  if (const Time end = EndOfSpell(now);
      spell_start_ && end - *spell_start_ > kPrompt && end > since) {
    troubled += std::chrono::ceil<Duration>(end - std::max(since, *spell_start_));
  }
  return troubled;
}

}  // namespace dsec
