// Packs: immutable objects that hold many stored chunks, followed by an index of them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layerstore/core/codec.h"

namespace dsec {

// Ids are random and never reused, so that a delayed delete cannot remove a newer pack.
struct PackId {
  uint64_t high = 0;
  uint64_t low = 0;

  static PackId Random();
  // The inverse of Hex(), or nothing.
  static std::optional<PackId> FromHex(std::string_view hex);
  std::string Hex() const;

  auto operator<=>(const PackId&) const = default;
  static void Fields(auto& self, auto& visit) { visit(self.high, self.low); }
};

struct PackEntry {
  Digest digest;
  uint32_t size = 0;
  uint32_t stored_size = 0;

  bool operator==(const PackEntry&) const = default;
  static void Fields(auto& self, auto& visit) { visit(self.digest, self.size, self.stored_size); }
};

// The chunks lie back to back after the header, in the order of the index.
struct PackIndex {
  static constexpr ObjectType kType{"pi", "pack index"};
  std::vector<PackEntry> entries;

  // Where the chunks end and the index begins.
  uint32_t offset() const;

  // Reads the index of a whole pack, and checks that it accounts for every byte.
  static PackIndex Of(std::string_view pack);
  static void Fields(auto& self, auto& visit) { visit(self.entries); }
};

// Assembles one pack in memory.
class PackBuilder {
 public:
  explicit PackBuilder(size_t expected_size = 0);

  // Returns the chunk's offset in the pack.
  uint32_t Add(const Digest& digest, uint32_t size, std::string_view stored);
  size_t size() const { return bytes_.size(); }
  const PackIndex& index() const { return index_; }
  std::string Finish() &&;

 private:
  std::string bytes_;
  PackIndex index_;
};

}  // namespace dsec
