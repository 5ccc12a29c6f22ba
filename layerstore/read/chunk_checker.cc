#include "layerstore/read/chunk_checker.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/pack_requests.h"

namespace dsec {
namespace {

constexpr size_t kChecksAtOnce = 8;
// This many fingerprints take about 300 MiB. Beyond the limit, shared chunks may be read twice.
constexpr size_t kMaxRemembered = 8'000'000;

uint64_t FingerprintOf(const ChunkClaim& claim) {
  Encoder encoder;
  encoder(claim.digest, claim.size, claim.place.pack, claim.place.offset, claim.place.stored_size);
  return Checksum(encoder.Take());
}

bool ClaimHolds(const ChunkClaim& claim, std::string_view stored, std::string& buffer) {
  if (stored.size() != claim.place.stored_size) return false;
  buffer.resize(claim.size);
  return claim.plain.empty() ? ExpandAndVerifyChunk(stored, claim.digest, buffer)
                             : ExpandChunk(stored, buffer) && buffer == claim.plain;
}

}  // namespace

std::vector<ChunkClaim> ClaimsOf(const std::vector<Chunk>& chunks, const Locations& locations) {
  std::vector<ChunkClaim> claims;
  claims.reserve(chunks.size());
  for (const Chunk& chunk : chunks) {
    claims.push_back({chunk.digest, chunk.size, locations.PlaceOf(claims.size())});
  }
  return claims;
}

void ChunkChecker::ReadRecords() {
  PackDamage recorded = ReadDamage(store_);
  const std::scoped_lock lock(mutex_);
  for (auto& [pack, lost] : recorded) damage_[pack].merge(lost);
}

PackDamage ChunkChecker::damage() const {
  const std::shared_lock lock(mutex_);
  return damage_;
}

bool ChunkChecker::IsDamaged(const PackId& pack) const {
  const std::shared_lock lock(mutex_);
  return damage_.contains(pack);
}

void ChunkChecker::NoteLost(const PackId& pack, const Digest& chunk) {
  const std::scoped_lock lock(mutex_);
  damage_[pack].insert(chunk);
}

void ChunkChecker::NoteMended(const PackDamage& mended) {
  RecordMended(store_, mended);
  const std::scoped_lock lock(mutex_);
  for (const auto& [pack, chunks] : mended) {
    for (const Digest& chunk : chunks) damage_[pack].erase(chunk);
  }
}

// Returns a partial result if the pack is truncated or has a bad sector, since the chunks before
// that point are still good.
std::string ChunkChecker::ReadAvailableBytes(const PackId& pack, const ByteRange& range) {
  std::string bytes;
  bytes.reserve(range.size);
  try {
    store_.Read(keys::Pack(pack), {.range = range, .revalidate = true},
                [&](std::string_view piece) { bytes += piece; });
  } catch (const Error& error) {
    if (!error.IsLoss() && error.error_number() != EIO) throw;
  }
  if (on_read_) on_read_(bytes.size());
  return bytes;
}

std::vector<size_t> ChunkChecker::FindFalse(std::span<const ChunkClaim> claims, Scrutiny scrutiny) {
  const bool reads_all =
      scrutiny == Scrutiny::kAll || (scrutiny == Scrutiny::kUnguarded && !store_.GuardsContent());
  std::vector<size_t> indexes;
  std::vector<ChunkPlace> places;
  std::shared_lock looking(mutex_);
  for (size_t i = 0; i < claims.size(); ++i) {
    if (!reads_all && !damage_.contains(claims[i].place.pack)) continue;
    if (true_claims_.contains(FingerprintOf(claims[i]))) continue;
    indexes.push_back(i);
    places.push_back(claims[i].place);
  }
  looking.unlock();

  const Locations wanted = Locations::Of({}, places);
  const std::vector<PackRequest> requests = PlanPackRequests(wanted.chunks);
  std::vector<size_t> untrue;
  PackDamage found;
  ParallelFor(requests.size(), kChecksAtOnce, [&](size_t number) {
    const PackRequest& request = requests[number];
    const std::string answer = ReadAvailableBytes(wanted.packs[request.pack], request.range);
    std::string buffer;
    for (const size_t member : request.members) {
      const ChunkClaim& claim = claims[indexes[member]];
      const bool is_true = ClaimHolds(claim, request.Cut(answer, wanted.chunks[member]), buffer);
      const std::scoped_lock lock(mutex_);
      if (true_claims_.size() > kMaxRemembered) true_claims_ = {};
      if (is_true) {
        true_claims_.insert(FingerprintOf(claim));
        continue;
      }
      untrue.push_back(indexes[member]);
      found[claim.place.pack].insert(claim.digest);
      damage_[claim.place.pack].insert(claim.digest);
    }
  });
  RecordDamage(store_, found);
  std::ranges::sort(untrue);
  return untrue;
}

}  // namespace dsec
