#include "layerstore/format/pack.h"

#include <unistd.h>

#include <charconv>

#include "base/error.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/format/chunk_list.h"

namespace dsec {
namespace {

constexpr ObjectType kPackType{"pk", "pack"};

}  // namespace

PackId PackId::Random() {
  PackId id;
  Check(getentropy(&id, sizeof id), "cannot get random bytes");
  return id;
}

std::optional<PackId> PackId::FromHex(std::string_view hex) {
  constexpr size_t kHalf = 16;
  if (hex.size() != 2 * kHalf) return std::nullopt;
  PackId id;
  std::from_chars(hex.begin(), hex.begin() + kHalf, id.high, 16);
  std::from_chars(hex.begin() + kHalf, hex.end(), id.low, 16);
  return id.Hex() == hex ? std::optional(id) : std::nullopt;
}

std::string PackId::Hex() const { return fmt::format("{:016x}{:016x}", high, low); }

uint32_t PackIndex::offset() const {
  uint64_t total = kHeaderSize;
  for (const PackEntry& entry : entries) total += entry.stored_size;
  return static_cast<uint32_t>(std::min<uint64_t>(total, UINT32_MAX));
}

PackIndex PackIndex::Of(std::string_view pack) {
  std::string_view body = AfterHeader(kPackType, pack);
  const Decoder checker(body, "pack");
  checker.Require(body.size() >= sizeof(uint32_t));
  body.remove_suffix(sizeof(uint32_t));
  const auto index_size = Load<uint32_t>(body.end());
  checker.Require(index_size <= body.size());
  auto index = DecodeSealed<PackIndex>(body.substr(body.size() - index_size));
  uint64_t total = index_size;
  for (const PackEntry& entry : index.entries) {
    checker.Require(entry.stored_size > 0 && entry.stored_size <= entry.size &&
                    entry.size <= kMaxChunkSize);
    total += entry.stored_size;
  }
  checker.Require(total == body.size());
  return index;
}

PackBuilder::PackBuilder(size_t expected_size) : bytes_(Header(kPackType)) {
  bytes_.reserve(expected_size);
}

uint32_t PackBuilder::Add(const Digest& digest, uint32_t size, std::string_view stored) {
  const size_t offset = bytes_.size();
  if (offset + stored.size() > UINT32_MAX) Fail("a pack cannot pass 4 GiB");
  bytes_ += stored;
  index_.entries.push_back({digest, size, static_cast<uint32_t>(stored.size())});
  return static_cast<uint32_t>(offset);
}

std::string PackBuilder::Finish() && {
  const std::string index = EncodeSealed(index_);
  bytes_ += index;
  Append(bytes_, static_cast<uint32_t>(index.size()));
  return std::move(bytes_);
}

}  // namespace dsec
