#include "layerstore/publish/index_log.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

// One chunk in this many is sampled. A small pack is sampled more densely, up to every chunk.
constexpr size_t kChunksPerSample = 32;
constexpr size_t kFewestSamples = 16;

constexpr size_t kPartSize = 8 * kMiB;
constexpr size_t kPartsAtOnce = 4;
// Each lost race means that another writer succeeded, so only a broken store loses this many.
constexpr int kAnnounceAttempts = 200;

void VisitUnlessDamaged(std::string_view object, const IndexLog::Visitor& visit) {
  IndexSegment segment;
  if (BestEffort([&] { segment = DecodeSealed<IndexSegment>(object); })) visit(segment);
}

// Fetches the objects `key_of(0)` to `key_of(count - 1)` in parallel.
std::vector<std::optional<std::string>> GetInParallel(
    ObjectStore& store, size_t count, const std::function<std::string(size_t)>& key_of) {
  std::vector<std::optional<std::string>> objects(count);
  ParallelFor(count, kObjectsAtOnce, [&](size_t i) { objects[i] = store.GetIfExists(key_of(i)); });
  return objects;
}

}  // namespace

// A reader looks up every chunk, so the writer is free to choose any chunks as samples. It takes
// the largest of each window, because missing that chunk would waste the most space.
IndexedPack IndexedPack::Of(const PackId& id, const PackIndex& index) {
  IndexedPack pack{id, index.offset(), static_cast<uint32_t>(EncodeSealed(index).size())};
  const size_t window =
      std::clamp<size_t>(index.entries.size() / kFewestSamples, 1, kChunksPerSample);
  for (std::span rest(index.entries); !rest.empty();) {
    const std::span some = rest.first(std::min(window, rest.size()));
    const auto largest = std::ranges::max_element(some, {}, &PackEntry::stored_size);
    pack.samples += largest->digest.bytes().substr(0, kSampleSize);
    rest = rest.subspan(some.size());
  }
  return pack;
}

PackIndex IndexedPack::ReadIndex(ObjectStore& store) const {
  const std::string key = keys::Pack(id);
  auto index =
      DecodeSealed<PackIndex>(store.Get(key, {.range = ByteRange{index_offset, index_size}}));
  if (index.offset() != index_offset) Fail(ErrorKind::kDamaged, "{} has no valid index", key);
  return index;
}

void IndexLog::Announce(std::vector<IndexedPack> packs) {
  if (packs.empty()) return;
  BestEffort([&] {
    const std::string object = EncodeSealed(IndexSegment{std::move(packs)});
    const std::scoped_lock lock(mutex_);
    uint64_t number = end_ ? *end_ : FindEnd(ReadHead().until);
    for (int attempt = 0; attempt < kAnnounceAttempts; ++attempt) {
      if (store_.Create(keys::IndexEntry(number), object)) {
        end_ = number + 1;
        return;
      }
      number = FindEnd(number + 1);
    }
  });
}

void IndexLog::AnnounceSoon(IndexedPack pack) {
  const std::scoped_lock lock(queue_mutex_);
  queued_.push_back(std::move(pack));
  announcer_.Run([this] {
    std::unique_lock relock(queue_mutex_);
    std::vector<IndexedPack> packs = std::exchange(queued_, {});
    relock.unlock();
    Announce(std::move(packs));
  });
}

// The log has no gaps, so its end can be found by exponential search.
uint64_t IndexLog::FindEnd(uint64_t from) const {
  const auto exists = [this](uint64_t number) {
    return store_.Size(keys::IndexEntry(number)).has_value();
  };
  uint64_t step = 1;
  for (; exists(from + step - 1); step *= 2) from += step;
  while ((step /= 2) > 0) {
    if (exists(from + step - 1)) from += step;
  }
  return from;
}

IndexHead IndexLog::ReadHead() const {
  const auto object = store_.GetIfExists(keys::kIndexHead, {.revalidate = true});
  IndexHead head;
  if (object) BestEffort([&] { head = DecodeSealed<IndexHead>(*object); });
  return head;
}

bool IndexLog::Continues(const IndexCursor& cursor) const {
  if (cursor.next == 0) return false;
  const auto last = store_.GetIfExists(keys::IndexEntry(cursor.next - 1));
  return last && Checksum(*last) == cursor.checksum;
}

IndexCursor IndexLog::ReadAll(const IndexHead& head, const Visitor& visit) {
  for (size_t first = 0; first < head.parts.size(); first += kPartsAtOnce) {
    const auto key_of = [&](size_t i) { return keys::IndexPart(head.parts[first + i]); };
    for (const auto& part :
         GetInParallel(store_, std::min(kPartsAtOnce, head.parts.size() - first), key_of)) {
      if (part) VisitUnlessDamaged(*part, visit);
    }
  }
  IndexCursor cursor{head.until};
  if (head.until > 0) {
    cursor.checksum = Checksum(store_.GetIfExists(keys::IndexEntry(head.until - 1)).value_or(""));
  }
  return ReadFrom(cursor, visit);
}

IndexCursor IndexLog::ReadFrom(IndexCursor cursor, const Visitor& visit) {
  for (size_t count = 2;; count = std::min(2 * count, 16 * kObjectsAtOnce)) {
    const auto key_of = [first = cursor.next](size_t i) { return keys::IndexEntry(first + i); };
    for (const auto& entry : GetInParallel(store_, count, key_of)) {
      if (!entry) {
        const std::scoped_lock lock(mutex_);
        end_ = std::max(end_.value_or(0), cursor.next);
        return cursor;
      }
      VisitUnlessDamaged(*entry, visit);
      cursor = {cursor.next + 1, Checksum(*entry)};
    }
  }
}

void IndexLog::Compact(const IndexHead& last, uint64_t until, std::vector<IndexedPack> packs,
                       int64_t time) {
  IndexHead head{until};
  IndexSegment part;
  size_t part_size = 0;
  for (IndexedPack& pack : packs) {
    head.samples += pack.samples.size() / kSampleSize;
    part_size += sizeof pack + pack.samples.size();
    const bool is_last = &pack == &packs.back();
    part.packs.push_back(std::move(pack));
    if (part_size < kPartSize && !is_last) continue;
    store_.Put(keys::IndexPart(head.parts.emplace_back(PackId::Random())),
               EncodeSealed(std::exchange(part, {})));
    part_size = 0;
  }
  store_.Put(keys::kIndexHead, EncodeSealed(head));

  // Entry numbers have a fixed width, so keys sort in numeric order. One extra entry is kept,
  // because Continues() checks the entry before a cursor.
  std::string first_kept = keys::IndexEntry(std::max<uint64_t>(last.until, 1) - 1);
  std::vector<std::string> old;
  store_.Scan(keys::kIndexEntries, [&](const ObjectInfo& entry) {
    old.push_back(entry.key);
    if (entry.written >= time) first_kept = std::min(first_kept, entry.key);
    return true;
  });
  std::erase_if(old, [&](const std::string& key) { return key >= first_kept; });
  std::ranges::sort(old);
  for (const PackId& id : last.parts) old.push_back(keys::IndexPart(id));
  ParallelFor(old.size(), kObjectsAtOnce, [&](size_t i) { store_.Delete(old[i]); });
}

}  // namespace dsec
