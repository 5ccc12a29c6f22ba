#include "builder/sources/spooled_tar.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr size_t kReadSize = 256 * kKiB;
constexpr const char* kSpoolName = "a temporary file (see TMPDIR)";

std::vector<std::string_view> SplitPath(std::string_view path) {
  std::vector<std::string_view> parts = Split(path, '/');
  std::erase_if(parts, [](std::string_view part) { return part.empty() || part == "."; });
  if (std::ranges::count(parts, "..") > 0)
    Fail(ErrorKind::kContent, "a writable layer has no path with '..'");
  return parts;
}

}  // namespace

SpooledTar::SpooledTar(ByteStream input, const SourceSink& sink)
    : sink_(sink),
      // The temporary directory is removed at once, so the file is not left behind even if we are
      // killed.
      spool_(Open(TemporaryDirectory().path() / "spool", O_RDWR | O_CREAT | O_EXCL, 0600)),
      buffer_(kReadSize, '\0') {
  TarReader tar(std::move(input));
  for (uint64_t count = 1; tar.Next(); ++count, sink_.tick()) {
    if (count > limits::kEntries)
      Fail(ErrorKind::kContent, "the tar has more than {} entries", limits::kEntries);
    if (Inode* file = ForEntry(tar.path(), [&] { return RecordEntry(tar); })) Spool(tar, *file);
  }
}

SpooledTar::Inode* SpooledTar::RecordEntry(const TarReader& tar) {
  const std::vector<std::string_view> parts = SplitPath(tar.path());
  if (parts.empty()) {
    if (!tar.IsDirectory()) Fail(ErrorKind::kContent, "the root must be a directory");
    if (std::exchange(has_root_, true))
      Fail(ErrorKind::kContent, "the path appears twice in the tar");
    inodes_.front().attributes = tar.ReadAttributes();
    return nullptr;
  }
  Inode& parent = inodes_[Find(std::span(parts).first(parts.size() - 1))];
  if (!parent.attributes.IsDirectory()) Fail(ErrorKind::kContent, "its parent is not a directory");
  const auto [entry, is_new] = parent.entries.try_emplace(std::string(parts.back()), 0);
  if (!is_new) Fail(ErrorKind::kContent, "the path appears twice in the tar");

  if (const auto target = tar.HardLinkTarget()) {
    entry->second = Find(SplitPath(*target));
    if (inodes_[entry->second].attributes.IsDirectory() || tar.size() > 0) {
      Fail(ErrorKind::kContent, "a hard link must lead to an earlier file, and carry no bytes");
    }
    return nullptr;
  }
  entry->second = inodes_.size();
  Inode& inode = inodes_.emplace_back();
  inode.attributes = tar.ReadAttributes();
  if (inode.attributes.IsSymlink()) inode.link_target = tar.SymlinkTarget();
  return inode.attributes.IsRegular() ? &inode : nullptr;
}

size_t SpooledTar::Find(std::span<const std::string_view> parts) const {
  size_t number = 0;
  for (const std::string_view part : parts) {
    const auto found = inodes_[number].entries.find(part);
    if (found == inodes_[number].entries.end())
      Fail(ErrorKind::kContent, "no earlier entry made '{}'", part);
    number = found->second;
  }
  return number;
}

void SpooledTar::Spool(TarReader& tar, Inode& file) {
  file.size = tar.size();
  file.spool_offset = spool_size_;
  tar.ReadData([&](uint64_t offset, std::string_view bytes) {
    if (file.data.empty() || file.data.back().offset + file.data.back().size != offset) {
      file.data.push_back({offset});
    }
    file.data.back().size += bytes.size();
    WriteAll(spool_.get(), bytes, kSpoolName);
    spool_size_ += bytes.size();
    sink_.tick();
  });
}

SourceEntry SpooledTar::EntryOf(size_t number, std::string name, std::string path) const {
  const Attributes& attributes = inodes_[number].attributes;
  SourceEntry entry{.name = std::move(name), .path = std::move(path), .xattrs = attributes.xattrs};
  entry.status.st_ino = number;
  entry.status.st_mode = attributes.mode;
  entry.status.st_rdev = makedev(attributes.device_major, attributes.device_minor);
  entry.status.st_size = static_cast<off_t>(inodes_[number].size);
  return entry;
}

SourceEntry SpooledTar::Root() const { return EntryOf(0, ".", "."); }

void SpooledTar::ForEachChild(const SourceEntry& directory,
                              const std::function<void(SourceEntry)>& visit) const {
  const std::string prefix = directory.path == "." ? "" : directory.path + "/";
  for (const auto& [name, number] : inodes_[directory.status.st_ino].entries) {
    sink_.tick();
    SourceEntry child = EntryOf(number, name, prefix + name);
    if (!sink_.rules.exclude.Cover(child.path, child.IsDirectory())) visit(std::move(child));
  }
}

TreeNode& SpooledTar::Add(const SourceEntry& entry, const FileContent* content) {
  FileTree& tree = sink_.tree;
  if (entry.status.st_ino == 0 && !has_root_) return *tree.FindOwn("");  // The root stays implied.
  Inode& inode = inodes_[entry.status.st_ino];
  if (inode.added != nullptr) {
    ForEntry(entry.path, [&] { tree.AddHardLink(entry.path, *inode.added); });
    return *inode.added;
  }
  Attributes attributes = sink_.rules.Applied(inode.attributes);
  attributes.xattrs = entry.xattrs;
  inode.added = ForEntry(entry.path, [&] {
    return attributes.IsSymlink() ? &tree.AddSymlink(entry.path, attributes, inode.link_target)
                                  : &tree.Add(entry.path, attributes);
  });
  if (content != nullptr) {
    inode.added->content = *content;
  } else if (inode.size > 0) {
    ReadContent(inode, inode.added->content);
  }
  return *inode.added;
}

void SpooledTar::ReadContent(const Inode& file, FileContent& content) {
  sink_.content.BeginFile(content);
  uint64_t position = 0;
  uint64_t in_spool = file.spool_offset;
  for (const auto& [offset, size] : file.data) {
    sink_.content.WriteZeros(offset - position);
    for (position = offset; position < offset + size; sink_.tick()) {
      const std::span piece(buffer_.data(),
                            std::min<uint64_t>(kReadSize, offset + size - position));
      if (ReadUpToAt(spool_.get(), piece, in_spool, kSpoolName) != piece.size()) {
        Fail("{} was cut short", kSpoolName);
      }
      sink_.content.Write({piece.data(), piece.size()});
      position += piece.size();
      in_spool += piece.size();
    }
  }
  sink_.content.WriteZeros(file.size - position);
  sink_.content.EndFile();
}

}  // namespace dsec
