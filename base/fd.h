// Owned descriptors, and reads and writes that finish what they start.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace dsec {

using Path = std::filesystem::path;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    Reset(other.Release());
    return *this;
  }
  ~Fd() { Reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Reset(int fd = -1);

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read_end;
  Fd write_end;
};

// These add O_CLOEXEC.
Fd Open(const Path& path, int flags, mode_t mode = 0666);
Fd OpenAt(int directory, const Path& path, int flags, mode_t mode = 0666);
Fd Duplicate(int fd);
Pipe MakePipe();

// The path under /proc that leads to what `fd` has open.
Path PathOfFd(int fd);

// In the calls below, `what` names the file in errors. Reads are short only at the end of it.
size_t ReadUpTo(int fd, std::span<char> buffer, std::string_view what);
size_t ReadUpToAt(int fd, std::span<char> buffer, uint64_t offset, std::string_view what);
std::string ReadToEnd(int fd, std::string_view what, size_t limit = SIZE_MAX);
void WriteAll(int fd, std::string_view data, std::string_view what);

}  // namespace dsec
