#include "fs/prefetch/profile_recorder.h"

#include "fs/log/log.h"
#include "fs/prefetch/profile_finder.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/profile_store.h"
#include "layerstore/read/refs.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {
namespace {

constexpr size_t kFewestLearnedReads = 4;
// A profile is stored twice, and the two copies must stay below 1% of the layer. Every cold start
// loads both, so there is also a limit for large layers.
constexpr uint64_t kLayerBytesPerProfileByte = 250;
constexpr uint64_t kLargestLearnedProfile = kMiB;
// Jobs whose commands all differ would otherwise rewrite a full profile without end.
constexpr int64_t kSecondsBetweenReplacements = 60;

Trace MakeTrace(const Layer& layer, uint64_t command, std::vector<IndexedChunk> chunks) {
  std::unordered_set<uint64_t> seen;
  std::erase_if(chunks, [&](const IndexedChunk& chunk) {
    return seen.size() == Trace::kMaxReads || !seen.insert(chunk.index).second;
  });
  Trace trace = TraceOf({chunks.begin(), chunks.end()}, layer.files().image());
  trace.command = command;
  trace.layer = *layer.name().digest();
  for (size_t i = 0; i < chunks.size(); ++i) trace.reads[i].index = chunks[i].index;
  trace.DropPack();
  return trace;
}

const Trace* TraceOfCommand(const Profile& profile, const Layer& layer, uint64_t command) {
  const auto found = std::ranges::find_if(profile.traces, [&](const Trace& trace) {
    return trace.command == command && trace.layer == *layer.name().digest();
  });
  return found == profile.traces.end() ? nullptr : &*found;
}

// Two runs of a job never read exactly the same chunks, and small differences are not worth a
// write.
bool AddsTo(const Profile& profile, const Layer& layer, const Observation& observed) {
  const bool is_full = profile.traces.size() == Profile::kMaxTraces;
  const Trace* same = TraceOfCommand(profile, layer, observed.command);
  for (const Trace& trace : profile.traces) {
    if (trace.layer != *layer.name().digest() || (same != nullptr && same != &trace)) continue;
    std::unordered_set<uint64_t> predicted;
    size_t unread = 0;
    for (const Trace::Read& read : trace.reads) {
      if (!read.index) continue;
      predicted.insert(*read.index);
      unread += observed.unread.count(*read.index);
    }
    const size_t unpredicted = std::ranges::count_if(
        observed.chunks,
        [&](const IndexedChunk& chunk) { return !predicted.contains(chunk.index); });
    if (same != nullptr)
      return !same->requested &&
             (unpredicted > 2 + trace.reads.size() / 100 || unread > trace.reads.size() / 4);
    // This is the same job in other words. It gets its own trace only if its command can find it.
    if (unpredicted <= observed.chunks.size() / 20 && (is_full || !observed.knows_command))
      return false;
  }
  if (is_full && (std::ranges::all_of(profile.traces, &Trace::requested) ||
                  std::abs(UnixSeconds() - profile.learned) < kSecondsBetweenReplacements))
    return false;
  return observed.chunks.size() >= kFewestLearnedReads;
}

// Keeps what `profile` knows of the command, unless the observation has shown it to be wrong.
Trace Combine(Layer& layer, const Profile& profile, const Observation& observed) {
  std::vector<IndexedChunk> chunks = observed.chunks;
  if (const Trace* earlier = TraceOfCommand(profile, layer, observed.command)) {
    const Playback known = FitToLayer(layer, *earlier);
    for (const Playback::Step& step : known.steps()) {
      if (!observed.unread.contains(step.chunk.index)) chunks.push_back(step.chunk);
    }
  }
  return MakeTrace(layer, observed.command, std::move(chunks));
}

// Returns false if the trace does not fit in `room` bytes, even without the older learned traces.
bool AddWithin(Profile& profile, Trace trace, uint64_t room) {
  const auto size_of = [](std::vector<Trace> traces) {
    std::erase_if(traces, [](const Trace& one) { return one.requested || one.has_pack(); });
    return Profile{std::move(traces)}.Encode().size();
  };
  if (size_of({trace}) > room / 2) trace.DropPack(/*digests=*/0);
  if (size_of({trace}) > room) return false;
  if (!profile.Add(std::move(trace))) return false;
  while (size_of(profile.traces) > room) {
    const auto oldest = std::find_if_not(profile.traces.rbegin(), profile.traces.rend(),
                                         std::mem_fn(&Trace::requested));
    profile.traces.erase(oldest.base() - 1);
  }
  profile.learned = UnixSeconds();
  return true;
}

// The paths in a project's layer are its own, so nothing that other layers read may lead to them.
bool IsShared(const Layer& layer) { return layer.manifest().project.empty(); }

void OfferAsLender(ObjectStore& store, const Trace& trace) {
  for (const std::string& key : LenderKeys(trace)) AddLender(store, key, trace);
}

void PublishLearned(Layer& layer, ObjectStore& store, const Observation& observed) {
  const uint64_t room =
      std::min(kLargestLearnedProfile,
               layer.source().LoadPlacement()->stored_bytes / kLayerBytesPerProfileByte);
  std::optional<Trace> added;
  UpdateProfile(store, keys::ProfileOfLayer(*layer.name().digest()), [&](Profile& profile) {
    added.reset();
    if (!AddsTo(profile, layer, observed) ||
        !AddWithin(profile, Combine(layer, profile, observed), room))
      return false;
    added = profile.traces.front();
    return true;
  });
  if (!added) return;
  Log(Severity::kInfo, "profile_published",
      {{"layer", layer.name().ToString()}, {"store", store.Name()}});
  if (!IsShared(layer)) return;
  if (!observed.was_lent) OfferAsLender(store, *added);
  // A client can put any name in front of a digest, so check that this one is the layer's.
  if (!layer.name().kind() || ReadRef(store, layer.name()).target() != added->layer) return;
  UpdateProfile(store, keys::ProfileOfName(layer.name()),
                [&](Profile& profile) { return AddWithin(profile, *added, room); });
}

}  // namespace

PublishedProfile PublishTrace(Layer& layer, const LayerRef& name, ObjectStore& store,
                              uint64_t command, std::vector<IndexedChunk> chunks) {
  if (chunks.empty()) return {name.Label()};
  Profile before = ReadProfile(store, name);
  std::erase_if(before.traces, std::not_fn(&Trace::requested));
  Trace trace = Combine(layer, before, {.command = command, .chunks = std::move(chunks)});
  trace.requested = true;
  // If the job read nothing new, the earlier trace stays, with any pack that it has been given.
  const Trace* earlier = TraceOfCommand(before, layer, command);
  const bool is_same =
      earlier != nullptr && earlier->reads.size() == trace.reads.size() &&
      (!earlier->has_pack() ||
       IsPackOf(*earlier, store.GetIfExists(keys::ProfilePack(earlier->pack)).value_or("")));
  AddToProfile(store, IsShared(layer) ? name : LayerRef(*name.digest()),
               {{is_same ? *earlier : trace}});
  if (IsShared(layer)) OfferAsLender(store, trace);

  PublishedProfile summary{name.Label(), trace.files.size()};
  const auto placement = layer.source().LoadPlacement();
  for (const Trace::Read& read : trace.reads) {
    if (read.index < placement->chunks.size())
      summary.stored_bytes += placement->chunks[read.index.value_or(0)].stored_size;
  }
  return summary;
}

void LearnTrace(Layer& layer, const Observation& observed) {
  Profile kept = ReadKeptProfile(layer);
  if (!AddsTo(kept, layer, observed)) return;
  // The store comes first. If it is away, the node's copy stays as it is, so the next run tries
  // again.
  try {
    for (const std::shared_ptr<ObjectStore>& store : layer.source().stores()) {
      // A store that lacks the layer must not learn its paths.
      if (!store->IsWritable() || !store->Size(keys::Manifest(*layer.name().digest()))) continue;
      PublishLearned(layer, *store, observed);
      break;
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUnavailable) throw;
  }
  if (AddWithin(kept, Combine(layer, kept, observed), kLargestLearnedProfile))
    KeepProfile(layer, kept);
}

}  // namespace dsec
