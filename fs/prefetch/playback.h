// Keeps a trace's prefetch a bounded distance ahead of the job that follows it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "fs/fetch/chunk_index.h"

namespace dsec {

// A trace is played in segments of a few MiB, and only as far as the job shows that it needs them.
// A wrong or hostile trace therefore costs a bounded amount.
//
// The daemon never hears of a read whose pages it has put in the page cache. So one chunk of each
// segment, its probe, is left out of the page cache, and the job's read of it stands for the whole
// segment. Does no I/O.
class Playback {
 public:
  struct Step {
    IndexedChunk chunk;
    uint32_t file = 0;  // An index into paths().
    uint64_t file_offset = 0;
    bool ends_file = false;
    bool is_probe = false;
  };

  struct Segment {
    size_t begin = 0;  // Its steps are steps()[begin, end).
    size_t end = 0;
    uint64_t bytes = 0;
    bool fetched = false;
    bool claimed = false;  // Whether a thread has set out to warm it.
    bool warmed = false;
    bool reached = false;  // Whether the job has read any of it.
  };

  // No chunk may be in `steps` twice.
  Playback(std::vector<Step> steps, std::vector<std::string> paths);

  // The steps and the paths never change, so any thread may read them.
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<std::string>& paths() const { return paths_; }
  std::span<const Step> StepsOf(const Segment& segment) const {
    return std::span(steps_).subspan(segment.begin, segment.end - segment.begin);
  }
  std::vector<Segment>& segments() { return segments_; }

  // Notes the job's first read of a chunk. Returns its segment, or null if the trace lacks it. The
  // second result says whether the job has just reached that segment.
  std::pair<Segment*, bool> OnRead(uint64_t chunk_index);
  // How many bytes of the trace the job is known to have read.
  uint64_t followed_bytes() const { return followed_bytes_; }

  // Marks the next segments as fetched, and returns them. What is fetched and not yet reached stays
  // within `lead` plus three times what the job has followed, and within `limit`.
  std::vector<Segment*> Advance(uint64_t lead, uint64_t limit);
  // Returns the first segment at or after the job's place that is fetched and not yet claimed, or
  // null.
  Segment* ClaimToWarm();

 private:
  void ChooseProbe(const Segment& segment);

  std::vector<Step> steps_;
  const std::vector<std::string> paths_;
  std::vector<Segment> segments_;
  std::unordered_map<uint64_t, std::pair<uint32_t, uint32_t>> segment_and_size_;  // By chunk index.
  size_t next_to_fetch_ = 0;
  size_t next_to_warm_ = 0;
  uint64_t unreached_bytes_ = 0;
  uint64_t followed_bytes_ = 0;
};

}  // namespace dsec
