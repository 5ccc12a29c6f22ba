// The part of EROFS's on-disk format that layers use. All numbers are little-endian.
#pragma once

#include <cstdint>
#include <string_view>

namespace dsec::erofs {

constexpr uint32_t kMagic = 0xE0F5E1E2;
constexpr int kBlockBits = 12;
constexpr uint64_t kBlockSize = 1 << kBlockBits;
constexpr uint64_t kSuperblockOffset = 1024;
// An inode's number is its offset in these units.
constexpr uint64_t kSlotSize = 32;

// A block address has 32 bits, and the last one marks a hole.
constexpr uint32_t kHole = 0xFFFFFFFF;
constexpr uint64_t kMaxDeviceSize = (kHole - 1) * kBlockSize;

constexpr size_t kMaxNameLength = 255;

constexpr uint32_t kCompatibleMtime = 2;
constexpr uint32_t kIncompatibleChunkedFiles = 4;
constexpr uint32_t kIncompatibleDeviceTable = 8;

struct Superblock {
  uint32_t magic;
  uint32_t checksum;
  uint32_t compatible_features;
  uint8_t block_bits;
  uint8_t extension_slots;
  uint16_t root_inode;
  uint64_t inode_count;
  uint64_t build_time;
  uint32_t build_time_nanoseconds;
  uint32_t block_count;
  uint32_t first_inode_block;
  uint32_t first_shared_xattr_block;
  char uuid[16];
  char volume_name[16];
  uint32_t incompatible_features;
  uint16_t compression;
  uint16_t extra_devices;
  uint16_t device_table_slot;  // In units of DeviceSlot.
  char unused[38];
};

struct DeviceSlot {
  char tag[64];
  uint32_t block_count;
  uint32_t mapped_block;
  char unused[56];
};

enum class Layout : uint16_t {
  kPlain = 0,    // Whole blocks from Inode::data on.
  kInline = 2,   // Like kPlain, but a last partial block follows the inode and its xattrs.
  kChunked = 4,  // ChunkIndexes follow the inode and its xattrs.
};

// The extended, 64-byte inode. It is the only form that has its own modification time.
struct Inode {
  uint16_t format;       // InodeFormat().
  uint16_t xattr_units;  // See XattrBytes().
  uint16_t mode;
  uint16_t unused;
  uint64_t size;
  uint32_t data;  // The first block, a device number, or kChunkIndexes and the chunk bits.
  uint32_t serial;
  uint32_t uid;
  uint32_t gid;
  int64_t mtime;
  uint32_t mtime_nanoseconds;
  uint32_t links;
  char unused_tail[16];
};

constexpr uint16_t InodeFormat(Layout layout) {
  return static_cast<uint16_t>(static_cast<int>(layout) << 1 | 1);
}

// The low bits of a chunked inode's `data` hold log2 of the chunk size minus log2 of the block
// size.
constexpr uint32_t kChunkBitsMask = 0x1F;
constexpr uint32_t kChunkIndexes = 0x20;

struct ChunkIndex {
  uint16_t unused;
  uint16_t device;  // 1 is the data device.
  uint32_t block;
};

// Each block of a directory starts with these, sorted by name, and the names follow.
struct [[gnu::packed]] DirectoryEntry {
  uint64_t inode;
  uint16_t name_offset;
  uint8_t file_type;
  uint8_t unused;
};

// Xattrs follow the inode: a header of zeros, then entries, each padded to 4 bytes.
constexpr size_t kXattrHeaderSize = 12;
constexpr size_t XattrBytes(size_t units) {
  return units == 0 ? 0 : kXattrHeaderSize + 4 * (units - 1);
}

struct XattrEntry {
  uint8_t name_length;  // Without the prefix.
  uint8_t prefix;       // An index into kXattrPrefixes.
  uint16_t value_size;
};

constexpr std::string_view kXattrPrefixes[] = {
    "", "user.",    "system.posix_acl_access", "system.posix_acl_default", "trusted.",
    "", "security."};

static_assert(sizeof(Superblock) == 128 && sizeof(DeviceSlot) == 128 && sizeof(Inode) == 64);
static_assert(sizeof(ChunkIndex) == 8 && sizeof(DirectoryEntry) == 12 && sizeof(XattrEntry) == 4);

}  // namespace dsec::erofs
