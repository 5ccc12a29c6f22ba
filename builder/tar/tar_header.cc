#include "builder/tar/tar_header.h"

#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

struct Field {
  size_t offset;
  size_t size;
};

constexpr Field kName{0, 100};
constexpr Field kMode{100, 8};
constexpr Field kUid{108, 8};
constexpr Field kGid{116, 8};
constexpr Field kSize{124, 12};
constexpr Field kTime{136, 12};
constexpr Field kChecksum{148, 8};
constexpr Field kType{156, 1};
constexpr Field kTarget{157, 100};
constexpr Field kMagic{257, 6};
constexpr Field kVersion{263, 2};
constexpr Field kMajor{329, 8};
constexpr Field kMinor{337, 8};

constexpr uint32_t kNanosecondsInSecond = 1'000'000'000;

std::string Padded(std::string bytes) {
  bytes.resize(RoundUp(bytes.size(), kTarBlockSize));
  return bytes;
}

// One ustar block.
class UstarBlock {
 public:
  UstarBlock(std::string_view name, char type) {
    Put(kName, name);
    Put(kType, {&type, 1});
    Put(kMagic, "ustar");
    Put(kVersion, "00");
    for (const Field& field : {kMode, kUid, kGid, kSize, kTime, kMajor, kMinor}) Put(field, 0);
  }

  // Each Put() returns whether the value fits in the field.
  bool Put(const Field& field, std::string_view text) {
    return text.copy(&bytes_[field.offset], field.size) == text.size();
  }
  bool Put(const Field& field, uint64_t number) {
    const std::string digits = fmt::format("{:0{}o}", number, field.size - 1);
    return digits.size() < field.size && Put(field, digits);
  }

  std::string Finish() && {
    Put(kChecksum, std::string(kChecksum.size, ' '));
    const auto add = [](unsigned sum, char c) { return sum + static_cast<uint8_t>(c); };
    Put(kChecksum,
        fmt::format("{:06o}{}", std::accumulate(bytes_.begin(), bytes_.end(), 0U, add), '\0'));
    return std::move(bytes_);
  }

 private:
  std::string bytes_ = std::string(kTarBlockSize, '\0');
};

// Encodes a PAX record. The record starts with its length, which counts the length's own digits.
std::string PaxRecord(std::string_view key, std::string_view value) {
  const std::string rest = fmt::format(" {}={}\n", key, value);
  size_t size = rest.size();
  while (std::to_string(size).size() + rest.size() != size) ++size;
  return std::to_string(size) + rest;
}

std::string DecimalTime(int64_t seconds, uint32_t nanoseconds) {
  if (nanoseconds == 0) return std::to_string(seconds);
  if (seconds >= 0) return fmt::format("{}.{:09}", seconds, nanoseconds);
  return fmt::format("-{}.{:09}", -(seconds + 1), kNanosecondsInSecond - nanoseconds);
}

char TypeOf(const TarHeader& header) {
  if (header.is_hard_link) return '1';
  switch (header.attributes.mode & S_IFMT) {
    case S_IFLNK:
      return '2';
    case S_IFCHR:
      return '3';
    case S_IFBLK:
      return '4';
    case S_IFDIR:
      return '5';
    case S_IFIFO:
      return '6';
    default:
      return '0';
  }
}

// Encodes the data ranges in GNU's sparse format 1.0. A final empty range marks the end of the
// file.
std::string SparseMap(const TarHeader& header) {
  std::string map = fmt::format("{}\n", header.data.size() + 1);
  for (const auto& [offset, size] : header.data) map += fmt::format("{}\n{}\n", offset, size);
  return Padded(map + fmt::format("{}\n0\n", header.size));
}

// SCHILY.xattr is the only form that GNU tar, libarchive and Go all read.
std::string XattrRecords(const Xattrs& xattrs) {
  std::string records;
  for (const auto& [name, value] : xattrs) {
    const std::vector<std::string_view> parts = Split(name, '=');
    records += PaxRecord("SCHILY.xattr." + Join({parts.begin(), parts.end()}, "%3D"), value);
  }
  return records;
}

}  // namespace

std::string TarHeader::Encode() const {
  uint64_t data_size = 0;
  for (const ByteRange& range : data) data_size += range.size;
  const bool sparse = data_size < size;
  const std::string map = sparse ? SparseMap(*this) : "";

  std::string records;
  bool has_raw_name = false;
  const auto record_name = [&](std::string_view key, std::string_view name) {
    has_raw_name = has_raw_name || !IsUtf8(name);
    records += PaxRecord(key, name);
  };
  // A sparse file gets a placeholder name, so that a reader without sparse support does not extract
  // the map as the file's content.
  UstarBlock block(sparse ? "./GNUSparseFile.0/data" : path, TypeOf(*this));
  if (sparse) {
    records += PaxRecord("GNU.sparse.major", "1") + PaxRecord("GNU.sparse.minor", "0");
    record_name("GNU.sparse.name", path);
    records += PaxRecord("GNU.sparse.realsize", std::to_string(size));
  } else if (path.size() > kName.size) {
    record_name("path", path);
  }
  if (!block.Put(kTarget, target)) record_name("linkpath", target);
  if (has_raw_name) records.insert(0, PaxRecord("hdrcharset", "BINARY"));

  const auto put_number = [&](const Field& field, std::string_view key, uint64_t number) {
    if (!block.Put(field, number)) records += PaxRecord(key, std::to_string(number));
  };
  put_number(kUid, "uid", attributes.uid);
  put_number(kGid, "gid", attributes.gid);
  put_number(kSize, "size", map.size() + data_size);
  if (!block.Put(kTime, attributes.mtime) || attributes.mtime_nanoseconds != 0) {
    records += PaxRecord("mtime", DecimalTime(attributes.mtime, attributes.mtime_nanoseconds));
  }
  block.Put(kMode, attributes.mode & 07777);
  block.Put(kMajor, attributes.device_major);
  block.Put(kMinor, attributes.device_minor);
  if (!is_hard_link) records += XattrRecords(attributes.xattrs);

  if (records.empty()) return std::move(block).Finish();
  UstarBlock extension("./PaxHeader", 'x');
  extension.Put(kSize, records.size());
  return std::move(extension).Finish() + Padded(records) + std::move(block).Finish() + map;
}

}  // namespace dsec
