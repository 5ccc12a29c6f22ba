#include "fs/fetch/metered_store.h"

#include <algorithm>

#include "base/cleanup.h"

namespace dsec {
namespace {

constexpr double kSampleBytes = 32e6;
// A longer gap between pieces counts as this many seconds, so that one stall does not look like a
// slow link.
constexpr double kLongestGap = 0.1;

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
  ++requests_;
  const Clock::time_point start = Clock::now();
  bool started = false;
  const Cleanup ended([&] {
    const std::scoped_lock lock(mutex_);
    if (started) --flowing_;
  });
  try {
    inner()->Read(key, options, [&](std::string_view piece) {
      NotePiece(piece.size(),
                std::exchange(started, true) ? std::nullopt : std::optional(SecondsSince(start)));
      sink(piece);
    });
  } catch (const Error& error) {
    if (!error.IsLoss()) ++failures_;
    throw;
  }
}

void MeteredStore::NotePiece(size_t size, std::optional<double> latency) {
  bytes_ += size;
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
