#include "layerstore/verify/layer_check.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/profile.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/read/profile_store.h"

namespace dsec {
namespace {

constexpr const char* kFsck = "fsck.erofs";

// Runs `read` and returns true. If the data is missing or damaged, adds the error to `losses` and
// returns false.
bool TryRead(std::vector<std::string>& losses, const std::function<void()>& read) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    // A bad sector is damage too.
    if (!error.IsLoss() && error.error_number() != EIO) throw;
    losses.emplace_back(error.what());
    return false;
  }
}

// fsck.erofs gets an empty data device. That is enough, because file data is uncompressed on the
// device and is verified by its own digests.
void RunFsck(std::string_view metadata, uint64_t device_size) {
  const TemporaryDirectory scratch;
  const Path image = scratch.path() / "metadata";
  const Path device = scratch.path() / "device";
  WriteFile(image, metadata);
  Check(ftruncate(Open(device, O_WRONLY | O_CREAT).get(), static_cast<off_t>(device_size)),
        "cannot make {}", device.native());
  const CommandResult result =
      RunCommand({FindOnPath(kFsck).value_or(kFsck), "--device=" + device.native(), image});
  if (result.status == 0 && result.err.find("<E>") == std::string::npos) return;
  Fail(ErrorKind::kDamaged, "{} refuses the metadata: {}", kFsck, Split(Trim(result.err), '\n')[0]);
}

std::vector<std::string> FilesWith(const std::set<size_t>& bad, const std::vector<Chunk>& chunks,
                                   const ErofsReader& image) {
  std::vector<Chunk> lost;
  lost.reserve(bad.size());
  for (const size_t index : bad) lost.push_back(chunks[index]);
  std::vector<std::string> files;
  image.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
    const auto is_hit = [&](const ErofsReader::Extent& extent) {
      return !Overlapping(lost, extent.device_offset, extent.device_offset + extent.size).empty();
    };
    if (std::ranges::any_of(image.ExtentsOf(entry.inode), is_hit)) files.push_back("/" + path);
  });
  return files;
}

}  // namespace

LayerChecker::LayerChecker(ObjectStore& store, bool with_fsck,
                           std::function<void(uint64_t)> on_read)
    : store_(store), with_fsck_(with_fsck), chunks_(store, std::move(on_read)) {
  if (with_fsck && !FindOnPath(kFsck)) {
    Fail("{} is not on PATH; install erofs-utils, or check the hashes alone with --no-fsck", kFsck);
  }
}

LayerHealth LayerChecker::Check(const LayerRef& layer) {
  const Digest& digest = *layer.digest();
  const ReadOptions fresh{.revalidate = true};
  LayerHealth health;
  std::vector<std::string>& problems = health.problems;
  Manifest manifest;
  if (!TryRead(problems, [&] { manifest = ReadManifest(store_, digest, fresh); })) {
    health.has_bad_object = true;
    return health;
  }
  std::string metadata;
  const bool has_metadata = TryRead(problems, [&] {
    CheckMetadata(manifest, StreamMetadata(store_, digest, fresh,
                                           [&](std::string_view piece) { metadata += piece; }));
  });
  std::vector<Chunk> chunks;
  const bool has_chunks =
      TryRead(problems, [&] { chunks = ReadChunkList(store_, digest, manifest, fresh); });
  health.has_bad_object = !has_metadata || !has_chunks;
  if (has_metadata && with_fsck_)
    TryRead(problems, [&] { RunFsck(metadata, manifest.device_size); });
  Locations locations;
  const bool has_locations = TryRead(problems, [&] {
    locations = ReadLocations(store_, digest);
    CheckLocations(manifest, locations);
  });
  if (!has_chunks || !has_locations) return health;

  for (const size_t i : chunks_.FindFalse(ClaimsOf(chunks, locations), Scrutiny::kAll)) {
    health.bad_chunks.insert(i);
    health.bad_packs.insert(locations.PlaceOf(i).pack);
  }
  CheckHints(layer, locations, health);
  if (health.bad_chunks.empty()) return health;
  for (const PackId& pack : health.bad_packs) {
    const std::string key = keys::Pack(pack);
    problems.push_back(
        key + (store_.Size(key) ? " has chunks that do not match their digests" : " is missing"));
  }
  if (has_metadata) {
    TryRead(problems,
            [&] { health.files = FilesWith(health.bad_chunks, chunks, ErofsReader(metadata)); });
  }
  return health;
}

bool LayerChecker::MarkFirstVisit(const PackId& pack) {
  const std::scoped_lock lock(mutex_);
  return visited_.insert(pack).second;
}

void LayerChecker::CheckHints(const LayerRef& layer, const Locations& locations,
                              LayerHealth& health) {
  std::vector<std::string> ignored;
  for (const PackId& pack : locations.packs) {
    if (health.bad_packs.contains(pack) || !MarkFirstVisit(pack)) continue;
    if (TryRead(ignored, [&] { ReadPackIndex(store_, pack); })) continue;
    health.notes.push_back(keys::Pack(pack) +
                           " has a damaged index, so new layers cannot share its chunks");
  }
  for (const Trace& trace : ReadProfile(store_, layer).traces) {
    const std::string key = keys::ProfilePack(trace.pack);
    if (!trace.has_pack() || !MarkFirstVisit(trace.pack) ||
        IsPackOf(trace, store_.GetIfExists(key).value_or("")))
      continue;
    health.notes.push_back(
        key + " is damaged or missing, which slows cold starts; record the profile again");
  }
}

}  // namespace dsec
