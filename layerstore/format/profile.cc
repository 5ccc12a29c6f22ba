#include "layerstore/format/profile.h"

#include <algorithm>
#include <set>
#include <utility>

#include <functional>
#include "base/error.h"
#include "base/units.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/chunk_list.h"

namespace dsec {
namespace {

// This is more than eight traces of the largest size need.
constexpr uint64_t kMaxPlainSize = 256 * kMiB;
constexpr ObjectType kFirstProfileType{"pr", "profile"};

struct Compressed {
  uint64_t plain_size = 0;
  std::string stored;
  static void Fields(auto& self, auto& visit) { visit(self.plain_size, self.stored); }
};

// Counts are checked as they come, since a few stored bytes could otherwise fill the memory. In
// format 1, users requested every trace, and reads had no index.
std::vector<Trace> DecodeTraces(Decoder& decoder, bool is_first_format) {
  const auto count = [&decoder](uint64_t most) {
    uint64_t number = 0;
    decoder(number);
    decoder.Require(number <= most);
    return number;
  };
  std::vector<Trace> traces(count(Profile::kMaxTraces));
  for (Trace& trace : traces) {
    decoder(trace.command, trace.layer, trace.pack);
    for (uint64_t left = count(Trace::kMaxReads); left > 0; --left)
      decoder(trace.files.emplace_back());
    for (uint64_t left = count(Trace::kMaxReads); left > 0; --left) {
      Trace::Read& read = trace.reads.emplace_back();
      decoder(read.file, read.offset, read.chunk);
      if (!is_first_format) decoder(read.index);
    }
    trace.requested = true;
    if (!is_first_format) decoder(trace.requested);
  }
  return traces;
}

}  // namespace

void Trace::DropPack(size_t digests) {
  pack = {};
  for (size_t i = 0; i < reads.size(); ++i) {
    reads[i].chunk.stored_size = 0;
    if (i >= digests) reads[i].chunk.digest = {};
  }
}

bool Profile::Add(Trace trace) {
  const uint64_t command = trace.command;
  const auto same = std::ranges::find(traces, command, &Trace::command);
  if (same != traces.end() && same->requested && !trace.requested) return false;
  std::erase_if(traces, [&](const Trace& old) { return old.command == trace.command; });
  traces.insert(traces.begin(), std::move(trace));
  if (traces.size() <= kMaxTraces) return true;
  const auto learned_one =
      std::find_if_not(traces.rbegin(), traces.rend(), std::mem_fn(&Trace::requested));
  traces.erase(learned_one == traces.rend() ? traces.end() - 1 : learned_one.base() - 1);
  return traces.front().command == command;
}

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
  const std::string plain = EncodeFields(traces) + EncodeFields(learned);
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
  Profile profile;
  Decoder decoder(plain, kType.name);
  const bool is_first_format = object.starts_with(Header(kFirstProfileType));
  profile.traces = DecodeTraces(decoder, is_first_format);
  if (!is_first_format) decoder(profile.learned);
  decoder.ExpectEnd();

  for (const Trace& trace : profile.traces) {
    for (const auto& [file, offset, chunk, index] : trace.reads) {
      checker.Require(file < trace.files.size() && offset < trace.files[file].size &&
                      chunk.size > 0 && (chunk.stored_size > 0 || !trace.has_pack()) &&
                      chunk.stored_size <= chunk.size && chunk.size <= kMaxChunkSize);
    }
  }
  return profile;
}

}  // namespace dsec
