#pragma once

#include <condition_variable>
#include <mutex>
#include <span>
#include <vector>

#include "base/fd.h"

namespace dsec {

// The FUSE requests that a worker has taken and not answered, in memory that outlives it. The
// kernel writes each one straight into a slot, so there is no moment at which a kill would lose it.
// The next worker answers them on the same connection, which any kernel allows. Safe for concurrent
// use.
//
// A slot holds the kernel's own bytes, so every release can read every other's.
class RequestJournal {
 public:
  // The longest request that needs an answer has a header and a name.
  static constexpr size_t kSlotSize = 384;
  using Slot = std::span<char, kSlotSize>;

  // An empty journal, for the holder to keep.
  static Fd Make();

  explicit RequestJournal(const Fd& memory);
  RequestJournal(const RequestJournal&) = delete;
  RequestJournal& operator=(const RequestJournal&) = delete;
  ~RequestJournal();

  // What earlier workers left, oldest first. These slots are taken.
  const std::vector<Slot>& inherited() const { return inherited_; }

  // Waits if all are taken.
  Slot Take();
  void Release(Slot slot);

 private:
  Slot SlotAt(size_t index) const { return Slot(memory_ + index * kSlotSize, kSlotSize); }

  char* memory_ = nullptr;
  std::vector<Slot> inherited_;

  std::mutex mutex_;  // Guards the two below.
  std::condition_variable released_;
  std::vector<Slot> free_;
  size_t used_ = 0;  // The slots beyond have never been touched, and take no memory.
};

}  // namespace dsec
