#include "tests/support/tar_writer.h"

#include <fmt/core.h>

#include "base/units.h"

namespace dsec {
namespace {

constexpr size_t kBlock = 512;
constexpr size_t kNameField = 100;

std::string Record(const std::string& path, char type, unsigned mode, const std::string& target,
                   const std::string& bytes) {
  std::string record(kBlock, '\0');
  const auto put = [&](size_t at, const std::string& text) { text.copy(&record[at], kNameField); };
  put(0, path);
  put(100, fmt::format("{:07o}", mode));
  put(124, fmt::format("{:011o}", bytes.size()));
  put(148, std::string(8, ' ') + type);
  put(157, target);
  put(257, "ustar");
  put(263, "00");
  unsigned sum = 0;
  for (const char byte : record) sum += static_cast<unsigned char>(byte);
  put(148, fmt::format("{:06o}", sum) + '\0');
  record += bytes;
  record.resize(RoundUp(record.size(), kBlock));
  return record;
}

}  // namespace

TarEntry TarFile(const std::string& path, const std::string& bytes) {
  return {path, TarEntry::kFile, bytes, 0644};
}
TarEntry TarDirectory(const std::string& path, unsigned mode) {
  return {path, TarEntry::kDirectory, "", mode};
}
TarEntry TarSymlink(const std::string& path, const std::string& target) {
  return {path, TarEntry::kSymlink, target};
}
TarEntry TarHardLink(const std::string& path, const std::string& target) {
  return {path, TarEntry::kHardLink, target};
}

std::string EncodeTarEntry(const TarEntry& entry) {
  const bool is_link = entry.type == TarEntry::kHardLink || entry.type == TarEntry::kSymlink;
  const std::string target = is_link ? entry.data : "";
  std::map<std::string, std::string> pax = entry.pax;
  if (entry.path.size() > kNameField) pax["path"] = entry.path;
  if (target.size() > kNameField) pax["linkpath"] = target;
  std::string lines;
  for (const auto& [key, value] : pax) {
    // A line's length counts its own digits.
    const std::string line = fmt::format(" {}={}\n", key, value);
    size_t size = line.size();
    while (std::to_string(size).size() + line.size() != size) ++size;
    lines += std::to_string(size) + line;
  }
  return (lines.empty() ? "" : Record("pax", 'x', 0644, "", lines)) +
         Record(entry.path, entry.type, entry.mode, target, is_link ? "" : entry.data);
}

std::string Tar(const std::vector<TarEntry>& entries) {
  std::string tar;
  for (const TarEntry& entry : entries) tar += EncodeTarEntry(entry);
  return tar.append(2 * kBlock, '\0');
}

}  // namespace dsec
