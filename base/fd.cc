#include "base/fd.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace dsec {
namespace {

template <typename ReadSome>
size_t Fill(std::span<char> buffer, std::string_view what, const ReadSome& read_some) {
  size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = Check(TEMP_FAILURE_RETRY(read_some(done)), "cannot read {}", what);
    if (count == 0) break;
    done += count;
  }
  return done;
}

}  // namespace

void Fd::Reset(int fd) {
  if (fd_ >= 0) close(fd_);
  fd_ = fd;
}

Fd Open(const Path& path, int flags, mode_t mode) { return OpenAt(AT_FDCWD, path, flags, mode); }

Fd OpenAt(int directory, const Path& path, int flags, mode_t mode) {
  return Fd(Check(openat(directory, path.c_str(), flags | O_CLOEXEC, mode), "cannot open {}",
                  path.native()));
}

Fd Duplicate(int fd) {
  return Fd(Check(fcntl(fd, F_DUPFD_CLOEXEC, 3), "cannot duplicate a descriptor"));
}

Pipe MakePipe() {
  int ends[2];
  Check(pipe2(ends, O_CLOEXEC), "cannot make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

Path PathOfFd(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

size_t ReadUpTo(int fd, std::span<char> buffer, std::string_view what) {
  return Fill(buffer, what,
              [&](size_t done) { return read(fd, buffer.data() + done, buffer.size() - done); });
}

size_t ReadUpToAt(int fd, std::span<char> buffer, uint64_t offset, std::string_view what) {
  return Fill(buffer, what, [&](size_t done) {
    return pread(fd, buffer.data() + done, buffer.size() - done, static_cast<off_t>(offset + done));
  });
}

std::string ReadToEnd(int fd, std::string_view what, size_t limit) {
  struct stat status{};
  Check(fstat(fd, &status), "cannot examine {}", what);
  // Ask for one byte more than the file has, so that the first read also detects the end.
  size_t step = std::max<size_t>(std::min<size_t>(status.st_size, limit) + 1, 4096);
  std::string data;
  for (;; step = data.size()) {
    const size_t before = data.size();
    data.resize(before + step);
    const size_t count = ReadUpTo(fd, std::span(data).subspan(before), what);
    data.resize(before + count);
    if (data.size() > limit) Fail("{} is larger than the limit of {} bytes", what, limit);
    if (count < step) return data;
  }
}

void WriteAll(int fd, std::string_view data, std::string_view what) {
  while (!data.empty()) {
    data.remove_prefix(
        Check(TEMP_FAILURE_RETRY(write(fd, data.data(), data.size())), "cannot write {}", what));
  }
}

}  // namespace dsec
