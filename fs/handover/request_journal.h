// Keeps unanswered FUSE requests in shared memory, so that they survive the end of a worker.
#pragma once

#include <condition_variable>
#include <mutex>
#include <span>
#include <vector>

#include "base/fd.h"

namespace dsec {

// The kernel writes each request directly into a slot of the journal, so there is no moment at
// which a kill could lose it. The next worker answers the requests on the same connection, which
// works on every kernel. Safe for concurrent use.
//
// A slot holds the request in the kernel's format, so any release can read the journal of any
// other.
class RequestJournal {
 public:
  // The longest request that needs an answer consists of a header and a file name.
  static constexpr size_t kSlotSize = 384;
  using Slot = std::span<char, kSlotSize>;

  // Creates an empty journal, for the holder to keep.
  static Fd Make();

  explicit RequestJournal(const Fd& memory);
  RequestJournal(const RequestJournal&) = delete;
  RequestJournal& operator=(const RequestJournal&) = delete;
  ~RequestJournal();

  // The requests that earlier workers left unanswered, oldest first. Their slots count as taken.
  const std::vector<Slot>& inherited() const { return inherited_; }

  // Blocks while all slots are taken.
  Slot Take();
  void Release(Slot slot);

 private:
  Slot SlotAt(size_t index) const { return Slot(memory_ + index * kSlotSize, kSlotSize); }

  char* memory_ = nullptr;
  std::vector<Slot> inherited_;

  std::mutex mutex_;  // Guards free_ and used_.
  std::condition_variable released_;
  std::vector<Slot> free_;
  size_t used_ = 0;  // Slots from this index on have never been touched, and take no memory.
};

}  // namespace dsec
