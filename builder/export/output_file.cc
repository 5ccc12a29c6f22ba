#include "builder/export/output_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec {

OutputFile::OutputFile(const std::string& path) : name_(path == "-" ? "standard output" : path) {
  if (path == "-") {
    file_ = Duplicate(STDOUT_FILENO);
    return;
  }
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    file_ = Open(path, O_WRONLY | O_NOCTTY);
    return;
  }
  // Replace the target of a link rather than the link, and keep the permissions of an existing
  // file.
  target_ = exists ? std::filesystem::canonical(path) : Path(path);
  if (!target_.has_filename()) Fail(ErrorKind::kUsage, "'{}' names no file; give one, or -", path);
  temporary_ = target_.parent_path() / (".dsec-" + RandomHex(8));
  file_.Reset(Check(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         exists ? status.st_mode & 0777 : 0666),
                    "cannot make {}", path));
  remove_temporary_ = Cleanup([temporary = temporary_] { unlink(temporary.c_str()); });
}

bool OutputFile::IsTerminal() const { return isatty(file_.get()) != 0; }

void OutputFile::Write(std::string_view bytes) {
  WriteAll(file_.get(), bytes, name_);
  size_ += bytes.size();
}

void OutputFile::ExtendTo(uint64_t size) {
  if (temporary_.empty()) {
    static const std::string zeros(kMiB, '\0');
    while (size_ < size) Write(std::string_view(zeros).substr(0, size - size_));
  } else if (size_ < size) {
    Check(lseek(file_.get(), static_cast<off_t>(size), SEEK_SET), "cannot extend {}", name_);
    size_ = size;
  }
}

void OutputFile::Commit() {
  if (temporary_.empty()) return;
  Check(ftruncate(file_.get(), static_cast<off_t>(size_)), "cannot extend {}", name_);
  Check(fsync(file_.get()), "cannot write {}", name_);
  Check(rename(temporary_.c_str(), target_.c_str()), "cannot make {}", name_);
  remove_temporary_.Cancel();
}

}  // namespace dsec
