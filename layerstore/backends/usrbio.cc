#include "layerstore/backends/usrbio.h"

#include <dlfcn.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {

// These two are not local to this file, because GCC 14 then crashes on the class that has them.

// Space for the library's buffer handle or ring handle, each of which takes under 700 bytes. We use
// only the first fields of a buffer handle.
struct UsrbioHandle {
  char* base = nullptr;
  void* inner = nullptr;
  std::array<char, 16> id{};
  std::array<uint64_t, 252> rest{};
};

struct UsrbioCompletion {
  int64_t index_and_padding;
  int64_t result;
  const void* tag;
};

namespace {

constexpr const char* kLibrary = "libhf3fs_api_shared.so";
constexpr size_t kSlots = 64;
constexpr size_t kSlotSize = 512 * kKiB;
// This limit keeps one long read from taking every slot.
constexpr size_t kSlotsOfOneRead = 8;
// How often the collector thread checks whether it should stop.
constexpr Duration kCollectorTick(100);
// How often a read that gets no answer checks that the client still knows the ring.
constexpr Duration kRingCheck(250);

// Returns a function from the 3FS library. The library is never unloaded, since it runs its own
// threads.
template <typename Signature>
Signature* LoadSymbol(const char* name) {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_NODELETE);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) Fail("{}", dlerror());
  dlclose(library);
  return reinterpret_cast<Signature*>(function);
}

Path NearestExisting(Path path) {
  while (access(path.c_str(), F_OK) != 0 && path.has_relative_path()) path = path.parent_path();
  return path;
}

std::string MountPointOf(const Path& directory) {
  const auto extract = LoadSymbol<int(char*, int, const char*)>("hf3fs_extract_mount_point");
  std::array<char, 256> buffer{};
  int size = -1;
  // The library can throw a C++ exception here.
  BestEffort(
      [&] { size = extract(buffer.data(), buffer.size(), NearestExisting(directory).c_str()); });
  if (size <= 0 || size > std::ssize(buffer)) Fail("{} finds no mount point there", kLibrary);
  return buffer.data();
}

}  // namespace

bool IsOn3fs(const Path& path) {
  const Path existing = NearestExisting(path);
  struct statfs filesystem{};
  struct stat status{};
  if (statfs(existing.c_str(), &filesystem) != 0 || filesystem.f_type != FUSE_SUPER_MAGIC ||
      stat(existing.c_str(), &status) != 0) {
    return false;
  }
  const std::string device = fmt::format("{}:{}", major(status.st_dev), minor(status.st_dev));
  const std::string mounts = ReadFileIfExists("/proc/self/mountinfo").value_or("");
  return std::ranges::any_of(Split(mounts, '\n'), [&](std::string_view line) {
    return line.find(" - fuse.hf3fs ") != std::string_view::npos &&
           Split(line, ' ').at(2) == device;
  });
}

class UsrbioReader::Ring {
 public:
  explicit Ring(const std::string& mount_point) {
    const auto make_buffer =
        LoadSymbol<int(UsrbioHandle*, const char*, size_t, size_t, int)>("hf3fs_iovcreate");
    const auto make_ring =
        LoadSymbol<int(UsrbioHandle*, const char*, int, bool, int, int, int, uint64_t)>(
            "hf3fs_iorcreate4");
    const auto destroy_buffer = LoadSymbol<void(UsrbioHandle*)>("hf3fs_iovdestroy");
    const auto unlink_buffer = LoadSymbol<void(UsrbioHandle*)>("hf3fs_iovunlink");
    const auto destroy_ring = LoadSymbol<void(UsrbioHandle*)>("hf3fs_iordestroy");
    const auto check = [](int result, const char* what) {
      if (result < 0) throw SystemError(-result, fmt::format("cannot make {}", what));
    };
    // With no block size, a read may lie anywhere in the buffer.
    check(make_buffer(&buffer_, mount_point.c_str(), kSlots * kSlotSize, /*block_size=*/0,
                      /*numa=*/-1),
          "a shared buffer");
    destroy_buffer_ = Cleanup([=, this] { destroy_buffer(&buffer_); });
    // The client has mapped the buffer by now. Its name in /dev/shm would outlive this process.
    unlink_buffer(&buffer_);
    std::string id = ToHex({buffer_.id.data(), buffer_.id.size()});
    for (const size_t dash : {8, 13, 18, 23}) id.insert(dash, "-");
    registration_ = Path(mount_point) / "3fs-virt/iovs" / id;
    // A positive depth would hold a lone read back until a batch was full.
    check(make_ring(&ring_, mount_point.c_str(), kSlots, /*for_read=*/true, /*depth=*/0,
                    /*timeout=*/0, /*numa=*/-1, /*flags=*/0),
          "a ring");
    destroy_ring_ = Cleanup([=, this] { destroy_ring(&ring_); });
  }

  char* buffer() const { return buffer_.base; }

  // The client lists the buffers that it knows, and keeps that list only in its memory.
  bool IsForgotten() const {
    struct stat status{};
    return lstat(registration_.c_str(), &status) != 0 && (errno == ENOENT || errno == ENOTCONN);
  }

  // The library returns 0 or less on success, and a positive errno on failure.
  bool Register(int fd) const { return register_(fd, 0) <= 0; }
  void Deregister(int fd) const { deregister_(fd); }

  // Prepare(), Submit() and Await() return -errno on failure.
  int Prepare(int fd, const Slot& slot) {
    return prepare_(&ring_, &buffer_, true, slot.bytes, fd, slot.range.offset, slot.range.size,
                    &slot);
  }
  int Submit() { return submit_(&ring_); }
  int Await(std::span<UsrbioCompletion> completions) {
    const auto deadline = (std::chrono::system_clock::now() + kCollectorTick).time_since_epoch();
    const auto seconds = std::chrono::floor<std::chrono::seconds>(deadline);
    const timespec absolute{seconds.count(), std::chrono::nanoseconds(deadline - seconds).count()};
    return await_(&ring_, completions.data(), static_cast<int>(completions.size()), 1, &absolute);
  }

 private:
  using PrepareCall = int(UsrbioHandle*, UsrbioHandle*, bool, void*, int, size_t, uint64_t,
                          const void*);
  using AwaitCall = int(UsrbioHandle*, UsrbioCompletion*, int, int, const timespec*);

  int (*const register_)(int, uint64_t) = LoadSymbol<int(int, uint64_t)>("hf3fs_reg_fd");
  void (*const deregister_)(int) = LoadSymbol<void(int)>("hf3fs_dereg_fd");
  PrepareCall* const prepare_ = LoadSymbol<PrepareCall>("hf3fs_prep_io");
  int (*const submit_)(UsrbioHandle*) = LoadSymbol<int(UsrbioHandle*)>("hf3fs_submit_ios");
  AwaitCall* const await_ = LoadSymbol<AwaitCall>("hf3fs_wait_for_ios");

  UsrbioHandle buffer_;
  UsrbioHandle ring_;
  Path registration_;
  Cleanup destroy_buffer_;
  Cleanup destroy_ring_;
};

// Keeps a file open and registered with 3FS for as long as any read of it is under way.
class UsrbioReader::File {
 public:
  File(const Ring& ring, const Fd& file)
      : ring_(ring), fd_(Duplicate(file.get())), registered_(ring.Register(fd_.get())) {}
  ~File() {
    if (registered_) ring_.Deregister(fd_.get());
  }

  int fd() const { return fd_.get(); }
  bool registered() const { return registered_; }

 private:
  const Ring& ring_;
  const Fd fd_;
  const bool registered_;
};

UsrbioReader::UsrbioReader(const Path& directory)
    : ring_(std::make_unique<Ring>(MountPointOf(directory))), slots_(kSlots) {
  for (Slot& slot : slots_) {
    slot.bytes = ring_->buffer() + free_.size() * kSlotSize;
    free_.push_back(&slot);
  }
  preparer_ = std::jthread([this](const std::stop_token& stop) { PrepareQueued(stop); });
  collector_ = std::jthread([this](const std::stop_token& stop) { CollectResults(stop); });
}

UsrbioReader::~UsrbioReader() {
  preparer_ = {};
  collector_ = {};
  if (in_ring_ > 0 && !is_forgotten_) BestEffort([this] { AbandonRing(); });
}

// 3FS may still complete the pending reads into the buffer. The ring, the buffer and the files are
// therefore leaked until the process ends.
void UsrbioReader::AbandonRing() {
  static auto* const left = new std::vector<std::pair<std::unique_ptr<Ring>, std::vector<Slot>>>;
  static std::mutex left_mutex;
  const std::scoped_lock lock(left_mutex);
  left->emplace_back(std::move(ring_), std::move(slots_));
}

void UsrbioReader::ThrowIfForgotten(const std::string& key) {
  if (!is_forgotten_ && !ring_->IsForgotten()) return;
  is_forgotten_ = true;
  Fail(ErrorKind::kUnavailable, "the 3FS client ended during a read of {}", key);
}

bool UsrbioReader::Read(const Fd& file, const std::string& key, const ReadOptions& options,
                        const ByteSink& sink) {
  const auto registered = std::make_shared<File>(*ring_, file);
  if (!registered->registered()) return false;
  std::deque<Slot*> mine;
  std::unique_lock lock(mutex_);
  const Cleanup leave([&] {
    if (!lock) lock.lock();
    for (Slot* slot : mine) {
      slot->abandoned = true;
      if (slot->result || std::erase(queued_, slot) > 0) Release(*slot);
    }
  });
  const auto await = [&](const auto& ready) {
    const Clock::time_point deadline = Clock::now() + options.patience;
    while (!changed_.wait_for(lock, options.stop, std::min(options.patience, kRingCheck), ready)) {
      lock.unlock();
      ThrowIfForgotten(key);
      lock.lock();
      if (options.stop.stop_requested() || Clock::now() >= deadline)
        Fail(ErrorKind::kUnavailable, "3FS does not answer for {}; check its client", key);
    }
  };
  uint64_t next = options.range->offset;
  const uint64_t end = next + options.range->size;
  while (next < end || !mine.empty()) {
    // Waiting for a slot while holding others could deadlock.
    if (mine.empty()) await([this] { return !free_.empty(); });
    for (; next < end && mine.size() < kSlotsOfOneRead && !free_.empty(); free_.pop_back()) {
      Slot* slot = free_.back();
      *slot = {slot->bytes, registered, {next, std::min<uint64_t>(end - next, kSlotSize)}};
      next += slot->range.size;
      mine.push_back(slot);
      queued_.push_back(slot);
    }
    changed_.notify_all();
    Slot& first = *mine.front();
    await([&] { return first.result.has_value(); });
    if (*first.result < 0) {
      const Error error = SystemError(static_cast<int>(-*first.result), "cannot read " + key);
      throw Error(ErrorKind::kUnavailable, error.what(), error.error_number());
    }
    if (static_cast<uint64_t>(*first.result) != first.range.size) {
      Fail(ErrorKind::kDamaged, "{} is cut short", key);
    }
    lock.unlock();
    sink({first.bytes, first.range.size});
    lock.lock();
    mine.pop_front();
    Release(first);
  }
  return true;
}

void UsrbioReader::PrepareQueued(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !queued_.empty(); }) && !stop.stop_requested()) {
    for (; !queued_.empty(); queued_.pop_front()) {
      Slot& slot = *queued_.front();
      const int result = ring_->Prepare(slot.file->fd(), slot);
      if (result == -EAGAIN) break;
      if (result < 0) {
        Complete(slot, result);
      } else {
        ++in_ring_;
      }
    }
    // Submitting is only a hint, since 3FS also finds prepared reads by itself.
    ring_->Submit();
    changed_.notify_all();
    if (!queued_.empty()) changed_.wait_for(lock, kCollectorTick);  // The ring is full.
  }
}

void UsrbioReader::CollectResults(const std::stop_token& stop) {
  std::array<UsrbioCompletion, kSlots> completions{};
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return in_ring_ > 0; })) {
    lock.unlock();
    const int count = ring_->Await(completions);
    if (count < 0) std::this_thread::sleep_for(kCollectorTick);
    lock.lock();
    for (int i = 0; i < count; ++i) {
      --in_ring_;
      Complete(slots_[static_cast<const Slot*>(completions[i].tag) - slots_.data()],
               completions[i].result);
    }
    if (count <= 0 && stop.stop_requested()) return;
  }
}

void UsrbioReader::Complete(Slot& slot, int64_t result) {
  slot.result = result;
  if (slot.abandoned) Release(slot);
  changed_.notify_all();
}

void UsrbioReader::Release(Slot& slot) {
  slot.file = nullptr;
  free_.push_back(&slot);
  changed_.notify_all();
}

}  // namespace dsec
