#include "tests/support/tree_snapshot.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

using Properties = TreeSnapshot::mapped_type;
using FirstPaths = std::map<std::pair<dev_t, ino_t>, std::string>;

constexpr uint64_t kStretch = 64 * kKiB;
constexpr size_t kLinesShown = 20;

void AddContent(const Path& path, uint64_t size, Properties& properties) {
  static const char kZeros[kStretch] = {};
  const Fd file = Open(path, O_RDONLY | O_NOFOLLOW);
  std::string buffer(kStretch, '\0');
  for (uint64_t offset = 0; offset < size; offset += kStretch) {
    const off_t data = lseek(file.get(), static_cast<off_t>(offset), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    offset = Check(data, "cannot seek in {}", path.native()) / kStretch * kStretch;
    const std::string_view bytes(buffer.data(),
                                 ReadUpToAt(file.get(), buffer, offset, path.native()));
    if (bytes.size() != std::min(kStretch, size - offset)) {
      Fail("{} gave {} bytes at {} of {}", path.native(), bytes.size(), offset, size);
    }
    if (std::memcmp(bytes.data(), kZeros, bytes.size()) == 0) continue;
    properties[fmt::format("bytes at {}", offset)] =
        fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
  }
}

void Visit(const Path& path, const std::string& name, FirstPaths& first_paths, TreeSnapshot& out) {
  struct stat status{};
  Check(lstat(path.c_str(), &status), "cannot examine {}", path.native());
  Properties& properties = out[name];
  properties["mode"] = fmt::format("{:o}", status.st_mode);
  properties["owner"] = fmt::format("{}:{}", status.st_uid, status.st_gid);
  properties["time"] = fmt::format("{}.{:09}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  properties["links"] = std::to_string(status.st_nlink);
  for (const auto& [key, value] : ReadXattrs(path)) properties["xattr " + key] = value;
  if (S_ISDIR(status.st_mode)) {
    for (const std::string& child : ListDirectory(path)) {
      Visit(path / child, name == "." ? child : (Path(name) / child).native(), first_paths, out);
    }
    return;
  }
  properties["inode"] = first_paths.try_emplace({status.st_dev, status.st_ino}, name).first->second;
  properties["size"] = std::to_string(status.st_size);
  if (S_ISREG(status.st_mode)) AddContent(path, status.st_size, properties);
  if (S_ISLNK(status.st_mode)) properties["target"] = std::filesystem::read_symlink(path);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
    properties["device"] = fmt::format("{}:{}", major(status.st_rdev), minor(status.st_rdev));
  }
}

std::string Show(const Properties& properties, const std::string& key) {
  const auto found = properties.find(key);
  return found == properties.end() ? "absent" : "'" + found->second.substr(0, 80) + "'";
}

}  // namespace

TreeSnapshot SnapshotTree(const Path& root) {
  TreeSnapshot snapshot;
  FirstPaths first_paths;
  Visit(root, ".", first_paths, snapshot);
  return snapshot;
}

TreeSnapshot Without(TreeSnapshot snapshot, const std::string& property) {
  for (auto& [path, properties] : snapshot) properties.erase(property);
  return snapshot;
}

std::string Difference(const TreeSnapshot& expected, const TreeSnapshot& actual) {
  std::vector<std::string> lines;
  for (const auto& [path, wanted] : expected) {
    const auto found = actual.find(path);
    if (found == actual.end()) {
      lines.push_back(path + " is missing");
      continue;
    }
    Properties both = wanted;
    both.insert(found->second.begin(), found->second.end());
    for (const auto& [key, value] : both) {
      if (wanted.contains(key) && found->second.contains(key) && found->second.at(key) == value) {
        continue;
      }
      lines.push_back(fmt::format("{}: {} is {}, not {}", path, key, Show(found->second, key),
                                  Show(wanted, key)));
    }
  }
  for (const auto& [path, properties] : actual) {
    if (!expected.contains(path)) lines.push_back(path + " should not be there");
  }
  if (lines.size() > kLinesShown) {
    lines[kLinesShown] = fmt::format("and {} more", lines.size() - kLinesShown);
    lines.resize(kLinesShown + 1);
  }
  for (std::string& line : lines) line = Printable(line);
  return Join(lines, "\n");
}

}  // namespace dsec
