// Owns a libarchive handle, and turns libarchive's status codes into exceptions.
//
// This folder is the common ground for tars: ArchiveInput reads one and PackDirectory() writes one.
// It does not check what an entry says. Code that unpacks a tar must apply its own rules to paths,
// links and modes.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string_view>

struct archive;
struct archive_entry;

namespace dsec {

// Not safe for concurrent use.
class Archive {
 public:
  struct Problem {
    std::string_view reason;
    int error_number = 0;  // An errno, if it is positive.
    bool is_warning = false;
  };
  // Throws an Error for the problem. It may return only for a warning, which is then ignored.
  using ProblemHandler = void (*)(const Problem& problem);

  // The default handler. It ignores warnings, which are mostly about names that are not in the
  // locale's encoding. libarchive keeps the bytes of such a name unchanged.
  static void FailUnlessWarning(const Problem& problem);

  // Takes the result of archive_read_new(), archive_write_new() or the like.
  explicit Archive(archive* handle, ProblemHandler on_problem = FailUnlessWarning);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  archive* get() const { return handle_.get(); }

  // Checks the status of a call on this handle, and returns false for ARCHIVE_EOF. If a callback
  // has thrown, this rethrows its exception.
  bool Check(int status) const;

  // Runs the body of a libarchive callback, through which no exception may pass. Returns the result
  // of `body`, or else returns -1 and saves the exception for Check().
  int64_t RunCallback(const std::function<size_t()>& body) noexcept;

  // For a handle that reads: passes the current entry's data to `take`, with zeros for its holes.
  void ReadData(const std::function<void(std::string_view bytes)>& take) const;
  // For a handle that writes: appends to the current entry's data.
  void WriteData(std::string_view bytes) const;

 private:
  const ProblemHandler on_problem_;
  std::exception_ptr callback_error_;
  const std::unique_ptr<archive, int (*)(archive*)> handle_;
};

}  // namespace dsec
