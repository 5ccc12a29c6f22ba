#include "builder/erofs/erofs_inode.h"

#include <algorithm>
#include <bit>

#include "builder/tree/recipe.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

// Tools such as fsck.erofs read a whole span into memory, so spans stay moderate.
constexpr int kLargestDenseSpanBits = 26;
constexpr int kLargestSpanBits = 30;
// A sparse file is divided into at most 4,096 spans. That keeps its index small, and wastes little
// device space around its data.
constexpr int kSparseSpanCountBits = 12;

uint8_t FileTypeOf(uint32_t mode) {
  constexpr uint32_t kTypes[] = {0, S_IFREG, S_IFDIR, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK, S_IFLNK};
  return static_cast<uint8_t>(std::ranges::find(kTypes, mode & S_IFMT) - std::begin(kTypes));
}

void AppendXattr(std::string& out, std::string_view name, std::string_view value) {
  uint8_t prefix = 1;
  while (erofs::kXattrPrefixes[prefix].empty() ||
         !name.starts_with(erofs::kXattrPrefixes[prefix])) {
    ++prefix;  // FileTree keeps only names that have a known prefix.
  }
  name.remove_prefix(erofs::kXattrPrefixes[prefix].size());
  if (out.empty()) out.resize(erofs::kXattrHeaderSize);
  Append(out, erofs::XattrEntry{static_cast<uint8_t>(name.size()), prefix,
                                static_cast<uint16_t>(value.size())});
  out.append(name).append(value);
  out.resize(RoundUp(out.size(), 4));
}

}  // namespace

std::string EncodeXattrs(const TreeNode& node) {
  std::string out;
  for (const auto& [name, value] : node.attributes.xattrs) AppendXattr(out, name, value);
  if (node.opaque) AppendXattr(out, kOpaqueXattr, "y");
  // Without this mark, overlayfs shows the whiteouts of a directory that exists in only one layer.
  const auto is_whiteout = [](const auto& entry) { return entry.second->attributes.IsWhiteout(); };
  if (std::ranges::any_of(node.entries, is_whiteout)) AppendXattr(out, kOriginXattr, "");
  return out;
}

std::string EncodeDirectory(const TreeNode& directory, const TreeNode& parent,
                            const std::function<uint64_t(const TreeNode&)>& number_of) {
  using Entry = std::pair<std::string_view, const TreeNode*>;
  std::vector<Entry> entries(directory.entries.begin(), directory.entries.end());
  // The kernel uses binary search, so "." and ".." must be in sorted order too. For example, "!a"
  // comes before them.
  for (const Entry& dots : {Entry(".", &directory), Entry("..", &parent)}) {
    entries.insert(std::ranges::lower_bound(entries, dots.first, {}, &Entry::first), dots);
  }

  std::string out;
  for (std::span<const Entry> rest = entries; !rest.empty();) {
    size_t count = 0;
    for (size_t used = 0; count < rest.size(); ++count) {
      used += sizeof(erofs::DirectoryEntry) + rest[count].first.size();
      if (used > erofs::kBlockSize) break;
    }
    out.resize(RoundUp(out.size(), erofs::kBlockSize));
    size_t name_offset = count * sizeof(erofs::DirectoryEntry);
    for (const auto& [name, node] : rest.first(count)) {
      Append(out, erofs::DirectoryEntry{number_of(*node), static_cast<uint16_t>(name_offset),
                                        FileTypeOf(node->attributes.mode), 0});
      name_offset += name.size();
    }
    for (const Entry& entry : rest.first(count)) out += entry.first;
    rest = rest.subspan(count);
  }
  return out;
}

SpanPlan PlanSpans(const FileContent& content) {
  if (content.size == 0) return {};
  uint64_t data = 0;
  for (const FileContent::Piece& piece : content.pieces) data += piece.size;
  const int size_bits = static_cast<int>(std::bit_width(content.size - 1));
  SpanPlan plan;
  plan.bits = data == content.size
                  ? std::clamp(size_bits, erofs::kBlockBits, kLargestDenseSpanBits)
                  : std::clamp(size_bits - kSparseSpanCountBits,
                               std::countr_zero(recipe::kHoleSize), kLargestSpanBits);
  plan.has_data.resize(((content.size - 1) >> plan.bits) + 1);
  for (const FileContent::Piece& piece : content.pieces) {
    const uint64_t last = (piece.offset + piece.size - 1) >> plan.bits;
    for (uint64_t span = piece.offset >> plan.bits; span <= last; ++span)
      plan.has_data[span] = true;
  }
  return plan;
}

}  // namespace dsec
