#include "fs/fetch/metered_store.h"

#include <algorithm>

#include "base/backoff.h"
#include "base/cleanup.h"

namespace dsec {
namespace {

constexpr double kSampleBytes = 32e6;
// A longer gap between pieces counts as this many seconds, so that one stall does not look like a
// slow link.
constexpr double kLongestGap = 0.1;
constexpr Duration kLongestHoldOff = std::chrono::seconds(20);

}  // namespace

MeteredStore::Link MeteredStore::link() const {
  const std::scoped_lock lock(mutex_);
  return {latency_.value_or(0), sample_bytes_ / sample_seconds_};
}

void MeteredStore::Replace(std::shared_ptr<ObjectStore> store) {
  const std::scoped_lock lock(mutex_);
  store_ = std::move(store);
}

std::shared_ptr<ObjectStore> MeteredStore::inner() const {
  const std::scoped_lock lock(mutex_);
  return store_;
}

void MeteredStore::Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) {
  const StoreHealth::Time sent = std::chrono::system_clock::now();
  health_.NoteRequest(sent);
  auto note_answer = [&, answered = false](bool failed) mutable {
    if (!std::exchange(answered, true))
      health_.NoteAnswer(sent, std::chrono::system_clock::now(), failed);
  };
  const Cleanup at_the_latest([&] { note_answer(/*failed=*/true); });
  // Callers that read ranges retry by themselves, so they can be turned away here.
  if (options.range && options.once) {
    const std::scoped_lock lock(mutex_);
    if (Clock::now() < held_off_until_) throw Error(*refusal_);
  }
  ++traffic_.requests;
  const Clock::time_point start = Clock::now();
  bool started = false;
  const Cleanup ended([&] {
    const std::scoped_lock lock(mutex_);
    if (started) --flowing_;
  });
  try {
    inner()->Read(key, options, [&](std::string_view piece) {
      note_answer(/*failed=*/false);
      NotePiece(piece.size(),
                std::exchange(started, true) ? std::nullopt : std::optional(SecondsSince(start)));
      sink(piece);
    });
    note_answer(/*failed=*/false);
  } catch (const Error& error) {
    note_answer(/*failed=*/!error.IsLoss());
    if (!error.IsLoss()) ++traffic_.failed_requests;
    if (error.retry_after() > Duration(0)) HoldOff(error);
    throw;
  }
}

// Waits between one and two times as long as the server asked, so that the nodes which it turned
// away together do not return together.
void MeteredStore::HoldOff(const Error& refusal) {
  const Duration twice = 2 * std::min(refusal.retry_after(), kLongestHoldOff);
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < held_off_until_) return;
  held_off_until_ = Clock::now() + Backoff(twice, twice).Next();
  refusal_ = refusal;
}

void MeteredStore::NotePiece(size_t size, std::optional<double> latency) {
  traffic_.fetched_bytes += size;
  const std::scoped_lock lock(mutex_);
  if (flowing_ > 0) {
    sample_bytes_ += static_cast<double>(size);
    sample_seconds_ += std::min(SecondsSince(last_piece_), kLongestGap);
    if (sample_bytes_ > kSampleBytes) {
      sample_bytes_ /= 2;
      sample_seconds_ /= 2;
    }
  }
  last_piece_ = Clock::now();
  if (!latency) return;
  ++flowing_;
  // A busy node and new connections can only add delay, so the estimate falls at once but rises
  // slowly.
  const double old = latency_.value_or(*latency);
  latency_ = old + (std::min(*latency, 4 * old) - old) / (*latency < old ? 1 : 256);
}

}  // namespace dsec
