// A stand-in for libhf3fs_api_shared.so, which needs RDMA. It reads with pread, finishes reads out
// of order and at the last moment, and ends the process if a documented calling rule is broken.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include <filesystem>
#include <utility>
#include "tests/layerstore/backends/usrbio_library.h"

namespace {

// As large as the real ones, and filled to their ends.
struct Buffer {
  char* base;
  bool* is_named;
  unsigned char id[16];
  char mount_point[256];
  size_t size;
  size_t block_size;
  int numa;
};

struct Read {
  char* target;
  int fd;
  size_t offset;
  uint64_t size;
  const void* tag;
};

struct RingState {
  size_t entries = 0;
  int client = 0;
  std::vector<Read> prepared;
  std::vector<Read> submitted;
  std::thread::id preparer;
  std::thread::id waiter;
};

struct Ring {
  RingState* state;
  char rest[600];
};

struct Completion {
  int32_t index;
  int32_t reserved;
  int64_t result;
  const void* tag;
};

struct Registration {
  ino_t inode = 0;
  int reads = 0;
};

std::mutex mutex;
std::condition_variable submitted;
std::map<int, Registration> files;
std::vector<Read> unfinished;
UsrbioControl control;
int client = 0;

// Stands for the mount's directory of buffers, 3fs-virt/iovs.
struct Registry {
  const std::filesystem::path top =
      std::filesystem::temp_directory_path() / ("usrbio-" + std::to_string(getpid()));
  ~Registry() {
    std::error_code ignored;
    remove_all(top, ignored);
  }
};

const std::filesystem::path& MountPoint() {
  static const Registry registry;
  return registry.top;
}

void Require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "USRBIO rule broken: %s\n", rule);
  std::abort();
}

ino_t InodeOf(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

void RequireOneThread(std::thread::id& owner) {
  if (owner == std::thread::id()) owner = std::this_thread::get_id();
  Require(owner == std::this_thread::get_id(), "one thread prepares, and one waits");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are 3FS's.
extern "C" {

UsrbioControl* usrbio_control() { return &control; }

int hf3fs_extract_mount_point(char* mount_point, int size, const char* path) {
  if (access(path, F_OK) != 0) throw std::runtime_error("no such path");
  return std::snprintf(mount_point, size, "%s", MountPoint().c_str()) + 1;
}

int hf3fs_iovcreate(Buffer* buffer, const char* /*mount_point*/, size_t size, size_t block_size,
                    int /*numa*/) {
  static std::atomic<unsigned char> number = 0;
  *buffer = {new char[size], new bool(true), {0xAB, ++number}, {}, size, block_size, -1};
  char name[40];
  std::snprintf(name, sizeof name, "ab%02x0000-0000-0000-0000-000000000000", buffer->id[1]);
  create_directories(MountPoint() / "3fs-virt/iovs");
  create_symlink("/dev/shm/gone", MountPoint() / "3fs-virt/iovs" / name);
  ++control.buffers;
  ++control.names_in_shared_memory;
  return 0;
}

void hf3fs_iovunlink(Buffer* buffer) {
  if (std::exchange(*buffer->is_named, false)) --control.names_in_shared_memory;
}

void usrbio_restart_client() {
  const std::scoped_lock lock(mutex);
  remove_all(MountPoint());
  ++client;
  unfinished.clear();
  for (auto& [fd, registration] : files) registration.reads = 0;
}

void hf3fs_iovdestroy(Buffer* buffer) {
  const std::scoped_lock lock(mutex);
  for (const Read& read : unfinished) {
    Require(read.target < buffer->base || read.target >= buffer->base + buffer->size,
            "a buffer outlives its reads");
  }
  hf3fs_iovunlink(buffer);
  --control.buffers;
  delete buffer->is_named;
  delete[] buffer->base;
}

int hf3fs_iorcreate4(Ring* ring, const char* /*mount_point*/, int entries, bool for_read, int depth,
                     int /*timeout*/, int /*numa*/, uint64_t /*flags*/) {
  Require(for_read && depth <= 0, "a positive depth stalls a lone read");
  // Smaller than asked for, so that callers meet a full ring.
  const std::scoped_lock lock(mutex);
  *ring = {new RingState{static_cast<size_t>(entries) / 4, client}, {}};
  return 0;
}

void hf3fs_iordestroy(Ring* ring) { delete ring->state; }

int hf3fs_reg_fd(int fd, uint64_t /*flags*/) {
  const std::scoped_lock lock(mutex);
  if (control.refuse_files) return EBADF;
  Require(files.try_emplace(fd, Registration{InodeOf(fd)}).second, "deregister before closing");
  return fd % 2 == 0 ? 0 : -fd;
}

void hf3fs_dereg_fd(int fd) {
  const std::scoped_lock lock(mutex);
  Require(files.contains(fd) && files[fd].inode == InodeOf(fd), "deregister before closing");
  Require(files[fd].reads == 0, "a file stays registered while it is read");
  files.erase(fd);
}

int hf3fs_prep_io(const Ring* ring, const Buffer* buffer, bool is_read, char* target, int fd,
                  size_t offset, uint64_t size, const void* tag) {
  const std::scoped_lock lock(mutex);
  RingState& state = *ring->state;
  RequireOneThread(state.preparer);
  Require(is_read && files.contains(fd), "register a file before reading it");
  Require(size > 0 && target >= buffer->base && target + size <= buffer->base + buffer->size,
          "a read lies in the buffer");
  const size_t block = buffer->block_size;
  Require(block == 0 || (target - buffer->base) % block + size <= block,
          "no read crosses a block border");
  for (const Read& read : unfinished) {
    Require(target + size <= read.target || target >= read.target + read.size,
            "nothing cancels a read");
  }
  if (state.prepared.size() + state.submitted.size() == state.entries) return -EAGAIN;
  if (state.client != client) return 0;
  ++files[fd].reads;
  unfinished.push_back(state.prepared.emplace_back(Read{target, fd, offset, size, tag}));
  return static_cast<int>(state.prepared.size() - 1);
}

int hf3fs_submit_ios(const Ring* ring) {
  const std::scoped_lock lock(mutex);
  RingState& state = *ring->state;
  control.largest_batch = std::max(control.largest_batch.load(), state.prepared.size());
  state.submitted.insert(state.submitted.end(), state.prepared.begin(), state.prepared.end());
  state.prepared.clear();
  submitted.notify_all();
  return 0;
}

int hf3fs_wait_for_ios(const Ring* ring, Completion* completions, int room, int /*least*/,
                       const timespec* deadline) {
  std::unique_lock lock(mutex);
  RingState& state = *ring->state;
  RequireOneThread(state.waiter);
  Require(std::abs(deadline->tv_sec - std::time(nullptr)) < 3600,
          "the timeout is absolute, on CLOCK_REALTIME");
  const auto until = std::chrono::system_clock::from_time_t(deadline->tv_sec) +
                     std::chrono::nanoseconds(deadline->tv_nsec);
  if (!submitted.wait_until(lock, until, [&] {
        return !state.submitted.empty() && !control.stalled && state.client == client;
      }))
    return 0;
  int count = 0;
  for (; count < std::min(room, 3) && !state.submitted.empty();
       ++count, state.submitted.pop_back()) {
    const Read& read = state.submitted.back();
    const int error = control.error;
    const int64_t result =
        error != 0 ? -error
                   : pread(read.fd, read.target, read.size, static_cast<off_t>(read.offset));
    completions[count] = {count, 0, result, read.tag};
    --files[read.fd].reads;
    ++control.reads;
    std::erase_if(unfinished, [&](const Read& other) { return other.target == read.target; });
  }
  return count;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
