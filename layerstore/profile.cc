#include "layerstore/profile.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/chunk_codec.h"
#include "layerstore/chunk_list.h"
#include "layerstore/keys.h"

namespace dsec {
namespace {

// Eight traces of the largest size that a node records take less.
constexpr uint64_t kMaxPlainSize = 64 * kMiB;
constexpr int kWriteAttempts = 5;

struct Compressed {
  uint64_t plain_size = 0;
  std::string stored;
  static void Fields(auto& self, auto& visit) { visit(self.plain_size, self.stored); }
};

}  // namespace

std::vector<std::string> ProfileKeys(const LayerRef& layer) {
  std::vector<std::string> found = {keys::ProfileOfLayer(*layer.digest())};
  if (layer.kind()) found.push_back(keys::ProfileOfName(layer));
  return found;
}

Profile ReadProfileAt(ObjectStore& store, const std::string& key) {
  try {
    return Profile::Decode(store.Get(key, {.revalidate = true}));
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
    return {};
  }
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

Profile ReadProfile(ObjectStore& store, const LayerRef& layer) {
  const std::vector<std::string> keys = ProfileKeys(layer);
  std::vector<Profile> found(keys.size());
  ParallelFor(keys.size(), keys.size(), [&](size_t i) {
    BestEffort([&] {
      found[i] = Profile::Decode(store.Get(keys[i], {.revalidate = true, .once = true}));
    });
  });
  if (found.size() > 1) found[0].FillFrom(std::move(found[1]));
  return std::move(found[0]);
}

void AddToProfile(ObjectStore& store, const LayerRef& layer, const Profile& newer) {
  if (newer.traces.empty()) return;
  for (const std::string& key : ProfileKeys(layer)) {
    // With no lock, another recorder may overwrite this. Looking again makes that loss rare.
    for (int attempt = 0; attempt < kWriteAttempts; ++attempt) {
      Profile present = ReadProfileAt(store, key);
      if (attempt > 0 && std::ranges::count(present.traces, newer.traces[0].pack, &Trace::pack) > 0)
        break;
      Profile merged = newer;
      merged.FillFrom(std::move(present));
      store.Put(key, merged.Encode());
    }
  }
}

Profile BorrowProfile(ObjectStore& store, const Environment& lender, const LayerRef& borrower) {
  std::vector<LayerRef> lenders(lender.layers.rbegin(), lender.layers.rend());
  const auto other_kind = [&](const LayerRef& layer) { return layer.kind() != borrower.kind(); };
  if (!std::ranges::all_of(lenders, other_kind)) std::erase_if(lenders, other_kind);
  std::vector<Profile> found(lenders.size());
  ParallelFor(lenders.size(), kMaxLayers,
              [&](size_t i) { found[i] = ReadProfile(store, lenders[i]); });
  Profile borrowed;
  for (size_t age = 0; age < Profile::kMaxTraces; ++age) {
    for (Profile& profile : found) {
      if (age < profile.traces.size() && borrowed.traces.size() < Profile::kMaxTraces) {
        borrowed.traces.push_back(std::move(profile.traces[age]));
      }
    }
  }
  return borrowed;
}

}  // namespace dsec
