#include "layerstore/format/erofs_reader.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

using erofs::kBlockSize;

constexpr uint8_t kDirectoryFileType = 2;

void Require(bool condition) {
  if (!condition) Fail(ErrorKind::kDamaged, "the layer's EROFS metadata is malformed");
}

uint64_t OffsetAfterXattrs(uint64_t number, const erofs::Inode& inode) {
  return number * erofs::kSlotSize + sizeof inode + erofs::XattrBytes(inode.xattr_units);
}

// The entries in one block of a directory.
class DirectoryBlock {
 public:
  explicit DirectoryBlock(std::string_view bytes) : bytes_(bytes) {
    Require(bytes.size() > kEntrySize);
    count_ = Raw(0).name_offset / kEntrySize;
    Require(count_ > 0 && count_ * kEntrySize < bytes.size());
  }

  size_t size() const { return count_; }

  ErofsReader::Entry operator[](size_t index) const {
    const erofs::DirectoryEntry raw = Raw(index);
    const size_t end = index + 1 < count_ ? Raw(index + 1).name_offset : bytes_.size();
    Require(raw.name_offset < end && end <= bytes_.size());
    std::string_view name = bytes_.substr(raw.name_offset, end - raw.name_offset);
    name = name.substr(0, name.find('\0'));
    Require(!name.empty() && name.size() <= erofs::kMaxNameLength &&
            name.find('/') == std::string_view::npos);
    return {name, raw.inode, raw.file_type == kDirectoryFileType};
  }

 private:
  static constexpr size_t kEntrySize = sizeof(erofs::DirectoryEntry);

  erofs::DirectoryEntry Raw(size_t index) const {
    return Load<erofs::DirectoryEntry>(&bytes_[index * kEntrySize]);
  }

  std::string_view bytes_;
  size_t count_ = 0;
};

// Binary search. `before` must hold for the first indexes below `count` and for no later ones.
// Returns for how many it holds.
template <typename Predicate>
uint64_t CountBefore(uint64_t count, const Predicate& before) {
  uint64_t low = 0;
  while (low < count) {
    const uint64_t middle = low + (count - low) / 2;
    if (before(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace

ErofsReader::ErofsReader(std::string_view image) : image_(image) {
  const auto super =
      Load<erofs::Superblock>(&Bytes(erofs::kSuperblockOffset, sizeof(erofs::Superblock))[0]);
  Require(super.magic == erofs::kMagic && super.block_bits == erofs::kBlockBits &&
          super.first_inode_block == 0);
  root_ = super.root_inode;
  Require(S_ISDIR(ModeOf(root_)));
}

std::string_view ErofsReader::Bytes(uint64_t offset, uint64_t size) const {
  Require(offset <= image_.size() && size <= image_.size() - offset);
  return image_.substr(offset, size);
}

erofs::Inode ErofsReader::InodeAt(InodeNumber inode) const {
  Require(inode < image_.size() / erofs::kSlotSize);
  const auto raw = Load<erofs::Inode>(&Bytes(inode * erofs::kSlotSize, sizeof(erofs::Inode))[0]);
  Require(raw.format % 2 == 1 && raw.size <= erofs::kMaxDeviceSize);
  return raw;
}

std::string_view ErofsReader::BlockOf(InodeNumber number, const erofs::Inode& inode,
                                      uint64_t block) const {
  const bool has_tail = inode.format == erofs::InodeFormat(erofs::Layout::kInline);
  Require(has_tail || inode.format == erofs::InodeFormat(erofs::Layout::kPlain));
  const uint64_t size = std::min(kBlockSize, inode.size - block * kBlockSize);
  if (has_tail && size < kBlockSize) return Bytes(OffsetAfterXattrs(number, inode), size);
  return Bytes((inode.data + block) * kBlockSize, size);
}

Attributes ErofsReader::AttributesOf(InodeNumber inode) const {
  const erofs::Inode raw = InodeAt(inode);
  Attributes attributes{.mode = raw.mode,
                        .uid = raw.uid,
                        .gid = raw.gid,
                        .mtime_nanoseconds = raw.mtime_nanoseconds,
                        .mtime = raw.mtime};
  if (S_ISCHR(raw.mode) || S_ISBLK(raw.mode)) {
    attributes.device_major = (raw.data >> 8) & 0xFFF;
    attributes.device_minor = (raw.data & 0xFF) | ((raw.data >> 12) & 0xFFF00);
  }
  if (raw.xattr_units == 0) return attributes;
  std::string_view rest =
      Bytes(inode * erofs::kSlotSize + sizeof raw, erofs::XattrBytes(raw.xattr_units))
          .substr(erofs::kXattrHeaderSize);
  while (!rest.empty()) {
    const auto entry = Load<erofs::XattrEntry>(&rest[0]);
    const size_t size = RoundUp(sizeof entry + entry.name_length + entry.value_size, 4);
    Require(size <= rest.size() && entry.prefix < std::size(erofs::kXattrPrefixes));
    std::string name(erofs::kXattrPrefixes[entry.prefix]);
    name += rest.substr(sizeof entry, entry.name_length);
    attributes.xattrs[name] = rest.substr(sizeof entry + entry.name_length, entry.value_size);
    rest.remove_prefix(size);
  }
  return attributes;
}

std::string ErofsReader::TargetOf(InodeNumber symlink) const {
  const erofs::Inode raw = InodeAt(symlink);
  Require(S_ISLNK(raw.mode) && raw.size > 0 && raw.size < kBlockSize);
  return std::string(BlockOf(symlink, raw, 0));
}

std::vector<ErofsReader::Extent> ErofsReader::ExtentsOf(InodeNumber file) const {
  const erofs::Inode raw = InodeAt(file);
  if (!S_ISREG(raw.mode) || raw.size == 0) return {};
  Require(raw.format == erofs::InodeFormat(erofs::Layout::kChunked) &&
          (raw.data & ~erofs::kChunkBitsMask) == erofs::kChunkIndexes);
  const uint64_t step = kBlockSize << (raw.data & erofs::kChunkBitsMask);
  const std::string_view indexes =
      Bytes(RoundUp(OffsetAfterXattrs(file, raw), sizeof(erofs::ChunkIndex)),
            DivideUp(raw.size, step) * sizeof(erofs::ChunkIndex));
  std::vector<Extent> extents;
  for (uint64_t offset = 0; offset < raw.size; offset += step) {
    const auto index = Load<erofs::ChunkIndex>(&indexes[offset / step * sizeof(erofs::ChunkIndex)]);
    if (index.block == erofs::kHole) continue;
    const Extent next{offset, index.block * kBlockSize, std::min(step, raw.size - offset)};
    Extent* last = extents.empty() ? nullptr : &extents.back();
    if (last != nullptr && last->file_offset + last->size == next.file_offset &&
        last->device_offset + last->size == next.device_offset) {
      last->size += next.size;
    } else {
      extents.push_back(next);
    }
  }
  return extents;
}

std::vector<ErofsReader::Entry> ErofsReader::List(InodeNumber directory) const {
  const erofs::Inode raw = InodeAt(directory);
  Require(S_ISDIR(raw.mode));
  std::vector<Entry> entries;
  for (uint64_t block = 0; block * kBlockSize < raw.size; ++block) {
    const DirectoryBlock listed(BlockOf(directory, raw, block));
    for (size_t i = 0; i < listed.size(); ++i) {
      const Entry entry = listed[i];
      if (entry.name == "." || entry.name == "..") continue;
      Require(entries.empty() || entries.back().name < entry.name);
      entries.push_back(entry);
    }
  }
  return entries;
}

std::optional<ErofsReader::InodeNumber> ErofsReader::Find(InodeNumber directory,
                                                          std::string_view name) const {
  return name == "." || name == ".." ? std::nullopt : FindAny(directory, name);
}

std::vector<std::string_view> ErofsReader::PathOf(InodeNumber directory) const {
  std::vector<std::string_view> names;
  while (directory != root_) {
    const InodeNumber parent = FindAny(directory, "..").value_or(directory);
    const std::vector<Entry> siblings = List(parent);
    const auto own = std::ranges::find(siblings, directory, &Entry::inode);
    if (own == siblings.end() || names.size() == kMaxDepth)
      Fail(ErrorKind::kDamaged, "a directory is not connected to the root");
    names.insert(names.begin(), own->name);
    directory = parent;
  }
  return names;
}

std::optional<ErofsReader::InodeNumber> ErofsReader::FindAny(InodeNumber directory,
                                                             std::string_view name) const {
  const erofs::Inode raw = InodeAt(directory);
  if (!S_ISDIR(raw.mode)) return std::nullopt;
  const auto block = [&](uint64_t index) { return DirectoryBlock(BlockOf(directory, raw, index)); };
  const uint64_t blocks = CountBefore(DivideUp(raw.size, kBlockSize),
                                      [&](uint64_t index) { return block(index)[0].name <= name; });
  if (blocks == 0) return std::nullopt;
  const DirectoryBlock listed = block(blocks - 1);
  const uint64_t index =
      CountBefore(listed.size(), [&](uint64_t i) { return listed[i].name < name; });
  if (index == listed.size() || listed[index].name != name) return std::nullopt;
  return listed[index].inode;
}

std::optional<ErofsReader::InodeNumber> ErofsReader::FindPath(std::string_view path) const {
  std::optional<InodeNumber> inode = root_;
  for (const std::string_view part : Split(path, '/')) {
    if (inode && !part.empty()) inode = Find(*inode, part);
  }
  return inode;
}

void ErofsReader::Walk(
    const std::function<void(const std::string& path, const Entry& entry)>& visit) const {
  struct Level {
    std::vector<Entry> entries;
    size_t path_size = 0;
    size_t next = 0;
  };
  std::unordered_set<InodeNumber> seen = {root_};
  // Bound the number of entries visited. Directories that share their blocks could otherwise
  // multiply the work.
  uint64_t room = image_.size() / sizeof(erofs::DirectoryEntry);
  std::vector<Level> levels = {{List(root_)}};
  std::string path;
  while (!levels.empty()) {
    Level& level = levels.back();
    if (level.next == level.entries.size()) {
      levels.pop_back();
      continue;
    }
    Require(room-- > 0);
    const Entry entry = level.entries[level.next++];
    path.resize(level.path_size);
    path += entry.name;
    visit(path, entry);
    if (!entry.is_directory) continue;
    Require(seen.insert(entry.inode).second && levels.size() <= kMaxDepth);
    path += '/';
    levels.push_back({List(entry.inode), path.size()});
  }
}

}  // namespace dsec
