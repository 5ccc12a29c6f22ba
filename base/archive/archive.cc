#include "base/archive/archive.h"

#include <archive.h>

#include <string>

#include "base/error.h"
#include "base/units.h"

namespace dsec {

void Archive::FailUnlessWarning(const Problem& problem) {
  if (problem.is_warning) return;
  if (problem.error_number > 0) {
    throw SystemError(problem.error_number, std::string(problem.reason));
  }
  Fail("{}", problem.reason);
}

Archive::Archive(archive* handle, ProblemHandler on_problem)
    : on_problem_(on_problem), handle_(handle, archive_free) {
  if (!handle_) Fail("cannot start libarchive");
}

bool Archive::Check(int status) const {
  if (callback_error_) std::rethrow_exception(callback_error_);
  if (status == ARCHIVE_OK || status == ARCHIVE_EOF) return status == ARCHIVE_OK;
  const char* reason = archive_error_string(get());
  on_problem_({.reason = reason != nullptr ? reason : "the data ends too early",
               .error_number = archive_errno(get()),
               .is_warning = status == ARCHIVE_WARN});
  return true;
}

int64_t Archive::RunCallback(const std::function<size_t()>& body) noexcept {
  try {
    return callback_error_ ? -1 : static_cast<int64_t>(body());
  } catch (...) {
    callback_error_ = std::current_exception();
    return -1;
  }
}

// Here and in WriteData(), even a warning means that data is missing, so any failure is fatal.
void Archive::ReadData(const std::function<void(std::string_view)>& take) const {
  char buffer[64 * kKiB];
  while (const la_ssize_t count = archive_read_data(get(), buffer, sizeof buffer)) {
    if (count < 0) Check(ARCHIVE_FATAL);
    take({buffer, static_cast<size_t>(count)});
  }
}

void Archive::WriteData(std::string_view bytes) const {
  if (archive_write_data(get(), bytes.data(), bytes.size()) < 0) Check(ARCHIVE_FATAL);
}

}  // namespace dsec
