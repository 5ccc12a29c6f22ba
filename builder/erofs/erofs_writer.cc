// The metadata consists of the superblock, the device slot, every inode in depth-first order by
// name, and then the whole blocks of large directories. File data lies on the data device, in the
// same order as the inodes.

#include "builder/erofs/erofs_writer.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "builder/erofs/erofs_inode.h"
#include "builder/tree/recipe.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

using erofs::kBlockSize;

constexpr uint64_t kDeviceSlotOffset = erofs::kSuperblockOffset + sizeof(erofs::Superblock);

class Layout {
 public:
  explicit Layout(const TreeNode& root) {
    Place(root, root);
    next_block_ = DivideUp(inodes_end_, kBlockSize);
    const uint64_t size = (next_block_ + whole_blocks_) * kBlockSize;
    if (size > kMaxMetadataSize) {
      Fail(ErrorKind::kContent, "the metadata passes the limit of {}; split the source into layers",
           FormatSize(kMaxMetadataSize));
    }
    layer_.metadata.resize(size);
    layer_.chunk_list = Header(kChunkListType);
    // File data starts at an offset equal to the metadata's size. This gap lets the metadata and
    // the device be read as one flat image.
    device_end_ = size;
    layer_.manifest.opaque_root = root.opaque;
  }

  NewLayer Finish(const std::vector<PackId>& packs, const std::vector<Digest>& made_on) && {
    for (const PlacedInode& placed : placed_) WriteInode(placed);
    EndPage();
    KeepUsedPacks(packs);
    WriteSuperblock();
    Manifest& manifest = layer_.manifest;
    manifest.recipe = recipe::kVersion;
    manifest.metadata = Sha256(layer_.metadata);
    manifest.metadata_size = layer_.metadata.size();
    manifest.device_size = device_end_;
    manifest.entry_count = placed_.size();
    manifest.chunk_count = layer_.locations.chunks.size();
    manifest.made_on = made_on;
    layer_.digest = layer_.locations.layer = Sha256(manifest.Encode());
    return std::move(layer_);
  }

 private:
  struct PlacedInode {
    const TreeNode* node;
    const TreeNode* parent;
    uint64_t number;
    uint32_t links;
  };

  // How many bytes of a directory's or link's body are stored inline, in the same block as the
  // inode.
  static size_t TailSize(size_t xattrs_size, size_t body_size) {
    const size_t tail = body_size % kBlockSize;
    return sizeof(erofs::Inode) + xattrs_size + tail < kBlockSize ? tail : 0;
  }

  template <typename NumberOf>
  static std::string BodyOf(const TreeNode& node, const TreeNode& parent,
                            const NumberOf& number_of) {
    return node.attributes.IsDirectory() ? EncodeDirectory(node, parent, number_of)
                                         : node.link_target;
  }

  void Place(const TreeNode& node, const TreeNode& parent) {
    const auto [known, is_new] = indexes_.try_emplace(&node, placed_.size());
    if (!is_new) {
      ++placed_[known->second].links;
      return;
    }
    const size_t xattrs_size = EncodeXattrs(node).size();
    const size_t body_size = BodyOf(node, parent, [](const TreeNode&) { return 0; }).size();
    const size_t tail = TailSize(xattrs_size, body_size);
    whole_blocks_ += DivideUp(body_size - tail, kBlockSize);
    const size_t unbroken = sizeof(erofs::Inode) + (tail > 0 ? xattrs_size + tail : 0);
    if (inodes_end_ % kBlockSize + unbroken >= kBlockSize) {
      inodes_end_ = RoundUp(inodes_end_, kBlockSize);
    }

    uint32_t links = 1;
    if (node.attributes.IsDirectory()) {
      links = 2;
      for (const auto& [name, child] : node.entries)
        links += child->attributes.IsDirectory() ? 1 : 0;
    }
    placed_.push_back({&node, &parent, inodes_end_ / erofs::kSlotSize, links});
    inodes_end_ =
        RoundUp(inodes_end_ + sizeof(erofs::Inode) + xattrs_size + tail, sizeof(erofs::ChunkIndex));
    inodes_end_ += PlanSpans(node.content).has_data.size() * sizeof(erofs::ChunkIndex);
    inodes_end_ = RoundUp(inodes_end_, erofs::kSlotSize);
    for (const auto& [name, child] : node.entries) Place(*child, node);
  }

  template <typename T>
  void WriteAt(uint64_t offset, const T& value) {
    std::memcpy(&layer_.metadata[offset], &value, sizeof value);
  }
  void WriteBytesAt(uint64_t offset, std::string_view bytes) {
    bytes.copy(&layer_.metadata[offset], bytes.size());
  }

  void WriteInode(const PlacedInode& placed) {
    const TreeNode& node = *placed.node;
    const Attributes& attributes = node.attributes;
    const std::string xattrs = EncodeXattrs(node);
    const uint64_t offset = placed.number * erofs::kSlotSize;
    const uint64_t after_xattrs = offset + sizeof(erofs::Inode) + xattrs.size();
    erofs::Inode inode{.format = erofs::InodeFormat(erofs::Layout::kPlain),
                       .xattr_units = static_cast<uint16_t>(
                           xattrs.empty() ? 0 : (xattrs.size() - erofs::kXattrHeaderSize) / 4 + 1),
                       .mode = static_cast<uint16_t>(attributes.mode),
                       .data = (attributes.device_minor & 0xFF) | attributes.device_major << 8 |
                               (attributes.device_minor & ~0xFFU) << 12,
                       .uid = attributes.uid,
                       .gid = attributes.gid,
                       .mtime = attributes.mtime,
                       .mtime_nanoseconds = attributes.mtime_nanoseconds,
                       .links = placed.links};

    const std::string body = BodyOf(node, *placed.parent, [this](const TreeNode& other) {
      return placed_[indexes_.at(&other)].number;
    });
    const size_t tail = TailSize(xattrs.size(), body.size());
    const std::string_view blocks = std::string_view(body).substr(0, body.size() - tail);
    inode.size = body.size();
    if (!blocks.empty()) {
      inode.data = static_cast<uint32_t>(next_block_);
      WriteBytesAt(next_block_ * kBlockSize, blocks);
      next_block_ += DivideUp(blocks.size(), kBlockSize);
    }
    if (tail > 0) {
      inode.format = erofs::InodeFormat(erofs::Layout::kInline);
      WriteBytesAt(after_xattrs, std::string_view(body).substr(blocks.size()));
    }
    if (node.content.size > 0) {
      const SpanPlan spans = PlanSpans(node.content);
      inode.format = erofs::InodeFormat(erofs::Layout::kChunked);
      inode.size = node.content.size;
      inode.data = erofs::kChunkIndexes | (spans.bits - erofs::kBlockBits);
      PlaceContent(node.content, spans, RoundUp(after_xattrs, sizeof(erofs::ChunkIndex)));
    }
    WriteAt(offset, inode);
    WriteBytesAt(offset + sizeof inode, xattrs);
    if (node.implied) layer_.manifest.implied_directories.push_back(placed.number);
  }

  // Spans with data are adjacent on the device, so a chunk may cross from one span into the next.
  void PlaceContent(const FileContent& content, const SpanPlan& spans, uint64_t index_offset) {
    auto piece = content.pieces.begin();
    for (uint64_t span = 0; span < spans.has_data.size(); ++span) {
      erofs::ChunkIndex index{0, 1, erofs::kHole};
      if (spans.has_data[span]) {
        const uint64_t start = span << spans.bits;
        const uint64_t end = std::min((span + 1) << spans.bits, content.size);
        index.block = static_cast<uint32_t>(device_end_ / kBlockSize);
        for (; piece != content.pieces.end() && piece->offset < end; ++piece) {
          AddChunk({device_end_ + piece->offset - start, piece->size, piece->digest},
                   piece->location);
        }
        device_end_ += RoundUp(end - start, kBlockSize);
        if (device_end_ > erofs::kMaxDeviceSize) {
          Fail(ErrorKind::kContent, "the files pass the limit of {}; split the source into layers",
               FormatSize(erofs::kMaxDeviceSize));
        }
      }
      WriteAt(index_offset + span * sizeof index, index);
    }
  }

  void AddChunk(const Chunk& chunk, const ChunkLocation& location) {
    page_.push_back(chunk);
    layer_.locations.chunks.push_back(location);
    layer_.manifest.unpacked_bytes += chunk.size;
    if (page_.size() == kChunksPerPage) EndPage();
  }

  void EndPage() {
    if (page_.empty()) return;
    const std::string bytes = EncodePage(page_);
    layer_.manifest.pages.push_back({page_.front().offset, Sha256(bytes)});
    layer_.chunk_list += bytes;
    page_.clear();
  }

  void KeepUsedPacks(const std::vector<PackId>& packs) {
    std::unordered_map<uint32_t, uint32_t> renumbered;
    for (ChunkLocation& location : layer_.locations.chunks) {
      const auto [entry, is_new] = renumbered.try_emplace(location.pack, renumbered.size());
      if (is_new) layer_.locations.packs.push_back(packs[location.pack]);
      location.pack = entry->second;
    }
  }

  void WriteSuperblock() {
    erofs::Superblock super{
        .magic = erofs::kMagic,
        .compatible_features = erofs::kCompatibleMtime,
        .block_bits = erofs::kBlockBits,
        .root_inode = static_cast<uint16_t>(placed_.front().number),
        .inode_count = placed_.size(),
        .block_count = static_cast<uint32_t>(layer_.metadata.size() / kBlockSize),
        .incompatible_features = erofs::kIncompatibleChunkedFiles | erofs::kIncompatibleDeviceTable,
        .extra_devices = 1,
        .device_table_slot = kDeviceSlotOffset / sizeof(erofs::DeviceSlot)};
    // Overlayfs tells its layers apart by UUID, so each needs its own.
    Sha256Stream content;
    content.Update(layer_.metadata);
    content.Update(layer_.chunk_list);
    content.Finish().bytes().copy(super.uuid, sizeof super.uuid);
    WriteAt(erofs::kSuperblockOffset, super);
    WriteAt(kDeviceSlotOffset,
            erofs::DeviceSlot{.block_count = static_cast<uint32_t>(device_end_ / kBlockSize)});
  }

  std::vector<PlacedInode> placed_;
  std::unordered_map<const TreeNode*, size_t> indexes_;  // Indexes into `placed_`.
  uint64_t inodes_end_ = kDeviceSlotOffset + sizeof(erofs::DeviceSlot);
  uint64_t whole_blocks_ = 0;
  uint64_t next_block_ = 0;
  uint64_t device_end_ = 0;
  std::vector<Chunk> page_;
  NewLayer layer_;
};

}  // namespace

NewLayer LayOutLayer(const TreeNode& root, const std::vector<PackId>& packs,
                     const std::vector<Digest>& made_on) {
  return Layout(root).Finish(packs, made_on);
}

}  // namespace dsec
