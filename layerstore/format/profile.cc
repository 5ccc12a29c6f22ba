#include "layerstore/format/profile.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/chunk_list.h"

namespace dsec {
namespace {

// This is more than eight traces need, at the largest size that a node records.
constexpr uint64_t kMaxPlainSize = 64 * kMiB;

struct Compressed {
  uint64_t plain_size = 0;
  std::string stored;
  static void Fields(auto& self, auto& visit) { visit(self.plain_size, self.stored); }
};

}  // namespace

bool IsPackOf(const Trace& trace, std::string_view pack) {
  size_t offset = kHeaderSize;
  std::string plain;
  return std::ranges::all_of(trace.reads, [&](const Trace::Read& read) {
    plain.resize(read.chunk.size);
    const size_t start =
        std::min(std::exchange(offset, offset + read.chunk.stored_size), pack.size());
    return ExpandAndVerifyChunk(pack.substr(start, read.chunk.stored_size), read.chunk.digest,
                                plain);
  });
}

uint64_t CommandId(const std::vector<std::string>& command) {
  return Checksum(EncodeFields(command));
}

void Profile::FillFrom(Profile older) {
  std::set<uint64_t> commands;
  for (const Trace& trace : traces) commands.insert(trace.command);
  for (Trace& trace : older.traces) {
    if (traces.size() < kMaxTraces && !commands.contains(trace.command)) {
      traces.push_back(std::move(trace));
    }
  }
}

std::string Profile::Encode() const {
  const std::string plain = EncodeFields(traces);
  Compressed compressed{plain.size()};
  CompressChunk(plain, compressed.stored);
  return Seal(kType, EncodeFields(compressed));
}

Profile Profile::Decode(std::string_view object) {
  const auto compressed = DecodeFields<Compressed>(Unseal(kType, object), kType.name);
  const Decoder checker(object, kType.name);
  checker.Require(compressed.plain_size <= kMaxPlainSize);
  std::string plain(compressed.plain_size, '\0');
  checker.Require(ExpandChunk(compressed.stored, plain));
  Profile profile{DecodeFields<std::vector<Trace>>(plain, kType.name)};
  checker.Require(profile.traces.size() <= kMaxTraces);
  for (const Trace& trace : profile.traces) {
    for (const auto& [file, offset, chunk] : trace.reads) {
      checker.Require(file < trace.files.size() && offset < trace.files[file].size &&
                      chunk.stored_size > 0 && chunk.stored_size <= chunk.size &&
                      chunk.size <= kMaxChunkSize);
    }
  }
  return profile;
}

}  // namespace dsec
