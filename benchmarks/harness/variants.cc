#include "benchmarks/harness/variants.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "benchmarks/harness/measure.h"

namespace dsec {
namespace {

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

template <typename Result>
Result CheckArchive(archive* stream, Result result) {
  if (result >= 0 || result == ARCHIVE_WARN) return result;
  throw Error(ErrorKind::kFailed,
              fmt::format("cannot derive an image: {}", archive_error_string(stream)),
              archive_errno(stream));
}

// Calls `visit` with each entry, and the stream from which its content can be read.
void ForEachEntry(const Path& tar, const std::function<void(archive_entry*, archive*)>& visit) {
  const Archive in(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(in.get());
  CheckArchive(in.get(), archive_read_open_filename(in.get(), tar.c_str(), kMiB));
  archive_entry* entry = nullptr;
  while (CheckArchive(in.get(), archive_read_next_header(in.get(), &entry)) != ARCHIVE_EOF) {
    StopIfInterrupted();
    visit(entry, in.get());
  }
}

std::string AbsolutePath(archive_entry* entry) {
  return (Path("/") / archive_entry_pathname(entry)).lexically_normal();
}

class TarWriter {
 public:
  explicit TarWriter(int fd) {
    archive_write_set_format_pax_restricted(out_.get());
    archive_write_set_bytes_per_block(out_.get(), 256 * kKiB);
    archive_write_set_bytes_in_last_block(out_.get(), 1);
    CheckArchive(out_.get(), archive_write_open_fd(out_.get(), fd));
  }

  // XOR with a nonzero `mask` makes the content new, but leaves it as compressible as it was.
  void Copy(archive_entry* entry, archive* in, char mask, std::string_view suffix = "") {
    archive_entry_set_size(entry, archive_entry_size(entry) + std::ssize(suffix));
    CheckArchive(out_.get(), archive_write_header(out_.get(), entry));
    la_ssize_t size = 0;
    while (in != nullptr && (size = CheckArchive(in, archive_read_data(in, buffer_.data(),
                                                                       buffer_.size() * 8))) > 0) {
      const uint64_t masks = uint64_t{0x0101010101010101} * static_cast<uint8_t>(mask);
      for (size_t i = 0; i < DivideUp(size, 8); ++i) buffer_[i] ^= masks;
      CheckArchive(out_.get(), archive_write_data(out_.get(), buffer_.data(), size));
    }
    if (!suffix.empty()) {
      CheckArchive(out_.get(), archive_write_data(out_.get(), suffix.data(), suffix.size()));
    }
  }

  void Finish() { CheckArchive(out_.get(), archive_write_close(out_.get())); }

 private:
  Archive out_{archive_write_new(), archive_write_free};
  std::vector<uint64_t> buffer_ = std::vector<uint64_t>(32 * kKiB);
};

// A .py file must not grow: it would no longer match its .pyc, and the job would have more to do.
bool CanGrow(const std::string& path) {
  const Path name = Path(path).filename();
  return name.extension() == ".pyc" || name.extension() == ".h" || name.extension() == ".so" ||
         name.native().find(".so.") != std::string::npos;
}

}  // namespace

void WriteVersion(const Path& tar, int version, const std::set<std::string>& needed, int fd) {
  std::vector<std::pair<std::string, int64_t>> files;
  int64_t total = 0;
  ForEachEntry(tar, [&](archive_entry* entry, archive*) {
    const std::string path = AbsolutePath(entry);
    const int64_t size = archive_entry_size(entry);
    total += size;
    // The sandbox itself reads from /etc.
    const bool replaceable =
        !path.starts_with("/etc/") && (!needed.contains(path) || CanGrow(path));
    if (size > 0 && replaceable) files.emplace_back(path, size);
  });
  std::map<std::string, int> last_replaced;
  for (int step = 1; step <= version; ++step) {
    std::ranges::shuffle(files, std::mt19937(step));
    int64_t budget = total / 100;
    for (const auto& [path, size] : files) {
      if (size > budget) continue;
      budget -= size;
      last_replaced[path] = step;
    }
  }

  TarWriter out(fd);
  ForEachEntry(tar, [&](archive_entry* entry, archive* in) {
    const auto found = last_replaced.find(AbsolutePath(entry));
    if (found == last_replaced.end()) return out.Copy(entry, in, 0);
    if (needed.contains(found->first))
      return out.Copy(entry, in, 0, std::string(found->second, '\n'));
    out.Copy(entry, in, static_cast<char>(0x54 + found->second));
  });
  out.Finish();
}

void WriteFiles(size_t count,
                const std::function<std::pair<std::string, std::string>(size_t)>& file, int fd) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
  TarWriter out(fd);
  for (size_t i = 0; i < count; ++i) {
    const auto [path, bytes] = file(i);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_size(entry.get(), 0);
    out.Copy(entry.get(), nullptr, 0, bytes);
  }
  out.Finish();
}

void WriteOneFile(std::string_view bytes, int fd) {
  WriteFiles(1, [&](size_t) { return std::pair("file", std::string(bytes)); }, fd);
}

std::string SeededBytes(uint64_t seed, size_t size) {
  std::vector<uint64_t> words(DivideUp(size, sizeof(uint64_t)));
  std::ranges::generate(words, std::mt19937_64(seed));
  return {reinterpret_cast<const char*>(words.data()), size};
}

void WriteTenfold(const Path& tar, int fd) {
  TarWriter out(fd);
  for (char copy = 0; copy < 10; ++copy) {
    const std::string prefix = copy == 0 ? "" : fmt::format("extra/{:d}/", copy);
    ForEachEntry(tar, [&](archive_entry* entry, archive* in) {
      archive_entry_copy_pathname(entry, (prefix + archive_entry_pathname(entry)).c_str());
      if (const char* target = archive_entry_hardlink(entry)) {
        archive_entry_copy_hardlink(entry, (prefix + target).c_str());
      }
      out.Copy(entry, in, copy);
    });
  }
  out.Finish();
}

}  // namespace dsec
