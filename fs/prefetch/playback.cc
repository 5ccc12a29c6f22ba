#include "fs/prefetch/playback.h"

namespace dsec {
namespace {

// Each segment costs the job one read that reaches the daemon, and the warmer one child process.
constexpr uint64_t kSegmentBytes = 2 * kMiB;
constexpr size_t kSegmentSteps = 96;
constexpr uint64_t kLeadPerFollowedByte = 3;

}  // namespace

Playback::Playback(std::vector<Step> steps, std::vector<std::string> paths)
    : steps_(std::move(steps)), paths_(std::move(paths)) {
  segment_and_size_.reserve(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (segments_.empty() || segments_.back().bytes >= kSegmentBytes ||
        i - segments_.back().begin == kSegmentSteps)
      segments_.push_back({.begin = i});
    segments_.back().end = i + 1;
    segments_.back().bytes += steps_[i].chunk.size;
    segment_and_size_[steps_[i].chunk.index] = {segments_.size() - 1, steps_[i].chunk.size};
  }
  for (const Segment& segment : segments_) ChooseProbe(segment);
}

// A page fault makes the kernel read the pages around it, which must not lead outside the trace. So
// the best probe is a whole file, or a chunk between two others of the trace.
void Playback::ChooseProbe(const Segment& segment) {
  for (size_t i = segment.begin; i < segment.end; ++i) {
    Step& step = steps_[i];
    if ((step.file_offset == 0 || segment_and_size_.contains(step.chunk.index - 1)) &&
        (step.ends_file || segment_and_size_.contains(step.chunk.index + 1))) {
      step.is_probe = true;
      return;
    }
  }
  steps_[segment.begin].is_probe = true;
}

std::pair<Playback::Segment*, bool> Playback::OnRead(uint64_t chunk_index) {
  const auto found = segment_and_size_.find(chunk_index);
  if (found == segment_and_size_.end()) return {};
  const auto [number, size] = found->second;
  Segment& segment = segments_[number];
  const bool is_new = !std::exchange(segment.reached, true);
  followed_bytes_ += is_new && segment.warmed ? segment.bytes : size;
  if (is_new && segment.fetched) unreached_bytes_ -= segment.bytes;
  // The job has skipped a part of the trace, or has gone back to one.
  if (!segment.fetched) next_to_fetch_ = next_to_warm_ = number;
  return {&segment, is_new};
}

std::vector<Playback::Segment*> Playback::Advance(uint64_t lead, uint64_t limit) {
  std::vector<Segment*> due;
  const uint64_t allowed = std::min(limit, lead + kLeadPerFollowedByte * followed_bytes_);
  // Going on only when a quarter of the room is free gives fewer and larger requests.
  if (unreached_bytes_ > allowed / 4 * 3 &&
      (next_to_fetch_ == segments_.size() || !segments_[next_to_fetch_].reached))
    return due;
  for (; next_to_fetch_ < segments_.size(); ++next_to_fetch_) {
    Segment& segment = segments_[next_to_fetch_];
    if (segment.fetched) continue;
    if (!segment.reached && unreached_bytes_ >= allowed) break;
    segment.fetched = true;
    if (!segment.reached) unreached_bytes_ += segment.bytes;
    due.push_back(&segment);
  }
  return due;
}

Playback::Segment* Playback::ClaimToWarm() {
  for (; next_to_warm_ < segments_.size() && segments_[next_to_warm_].fetched; ++next_to_warm_) {
    if (!std::exchange(segments_[next_to_warm_].claimed, true)) return &segments_[next_to_warm_];
  }
  return nullptr;
}

}  // namespace dsec
