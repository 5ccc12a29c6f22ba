#include "fs/handover/request_journal.h"

#include <linux/fuse.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

// Twice the number of background requests that the kernel is allowed to have pending.
constexpr size_t kSlots = 128 << 10;
constexpr size_t kSize = kSlots * RequestJournal::kSlotSize;

fuse_in_header RequestIn(RequestJournal::Slot slot) { return Load<fuse_in_header>(slot.data()); }

}  // namespace

Fd RequestJournal::Make() {
  Fd memory(Check(memfd_create("dsec-requests", MFD_CLOEXEC), "cannot make a memory file"));
  Check(ftruncate(memory.get(), kSize), "cannot size a memory file");
  return memory;
}

RequestJournal::RequestJournal(const Fd& memory) {
  void* mapped = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (mapped == MAP_FAILED) FailErrno("cannot map the journal of requests");
  memory_ = static_cast<char*>(mapped);
  // Slots are first used in order, so the used ones end at the first hole in the file.
  used_ = static_cast<size_t>(std::max<off_t>(lseek(memory.get(), 0, SEEK_HOLE), 0)) / kSlotSize;
  for (size_t index = used_; index-- > 0;) {
    (RequestIn(SlotAt(index)).len != 0 ? inherited_ : free_).push_back(SlotAt(index));
  }
  std::ranges::sort(inherited_, {}, [](Slot slot) { return RequestIn(slot).unique; });
}

RequestJournal::~RequestJournal() { munmap(memory_, kSize); }

RequestJournal::Slot RequestJournal::Take() {
  std::unique_lock lock(mutex_);
  released_.wait(lock, [this] { return !free_.empty() || used_ < kSlots; });
  if (free_.empty()) free_.push_back(SlotAt(used_++));
  const Slot slot = free_.back();
  free_.pop_back();
  // Clearing the slot also faults its page in. If the worker were killed during a page fault in the
  // read, the kernel would fail the request.
  std::ranges::fill(slot, 0);
  return slot;
}

void RequestJournal::Release(Slot slot) {
  std::ranges::fill(slot.first<sizeof(fuse_in_header)>(), 0);
  const std::scoped_lock lock(mutex_);
  free_.push_back(slot);
  released_.notify_one();
}

}  // namespace dsec
