#include "layerstore/publish/pack_writer.h"

#include <algorithm>
#include <utility>

#include "base/cleanup.h"
#include "base/error.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

// Packs are large enough to keep the number of objects low. They are small enough that the open
// pack and those being uploaded fit in memory, and that the last upload, which overlaps no other
// work, is short.
constexpr size_t kPackSize = 24 * kMiB;
// The network is idle until the first pack is full, so packs for a remote store start small and
// grow.
constexpr size_t kFirstRemotePackSize = 3 * kMiB;
constexpr size_t kLocalUploadsAtOnce = 2;
// A high-latency link is idle while the server finishes an upload, unless other uploads are
// running.
constexpr size_t kRemoteUploadsAtOnce = 4;

}  // namespace

PackWriter::PackWriter(IndexLog& log, Keeping keeping, ChunkExchange* exchange)
    : log_(log), keeping_(keeping), exchange_(exchange) {
  if (exchange_ != nullptr) exchange_handle_ = exchange_->Join();
}

PackWriter::~PackWriter() {
  if (exchange_ != nullptr) BestEffort([this] { LeaveExchange(); });
  uploads_.clear();  // Waits for each upload.
  // Stop at the first failure, since each may take long. Garbage collection deletes the rest.
  BestEffort([this] {
    for (const auto& [pack, shared] : unkept_) log_.store().Delete(keys::Pack(pack.id));
  });
}

void PackWriter::LeaveExchange() {
  const Cleanup leave([this] { exchange_->Leave(exchange_handle_); });
  if (!open_pack_ && unkept_.empty()) return;
  exchange_->Withdraw(exchange_handle_);
  if (open_pack_ && open_shared_->lent) {
    uploads_.clear();
    StartUpload();
  }
  std::vector<IndexedPack> lent;
  std::erase_if(unkept_, [&](const auto& entry) {
    const auto& [pack, shared] = entry;
    if (shared->lent && BestEffort([&entry] { entry.second->durable.get(); })) lent.push_back(pack);
    return shared->lent.load();
  });
  log_.Announce(std::move(lent));
}

ChunkLocation PackWriter::Add(const Digest& digest, uint32_t size, std::string_view stored) {
  const auto [entry, is_new] = added_.try_emplace(digest);
  if (!is_new) return entry->second;
  if (!open_pack_) {
    open_pack_.emplace(kPackSize + kPackSize / 8);
    open_id_ = PackId::Random();
    open_shared_ = std::make_shared<ChunkExchange::Pack>();
  }
  const ChunkPlace place{open_id_, static_cast<uint32_t>(open_pack_->size()),
                         static_cast<uint32_t>(stored.size())};
  if (const auto lent = exchange_ != nullptr
                            ? exchange_->Offer(exchange_handle_, digest, {place, open_shared_})
                            : std::nullopt) {
    borrowed_.insert(lent->pack);
    return entry->second = {IndexOf(lent->place.pack), lent->place.offset, lent->place.stored_size};
  }
  entry->second = {IndexOf(open_id_), open_pack_->Add(digest, size, stored), place.stored_size};
  const uint64_t goal =
      log_.store().IsLocal() ? kPackSize : kFirstRemotePackSize + written_bytes_ / 3;
  if (open_pack_->size() >= std::min(goal, kPackSize)) StartUpload();
  return entry->second;
}

std::optional<ChunkPlace> PackWriter::Find(const Digest& digest) const {
  const auto found = added_.find(digest);
  if (found == added_.end()) return std::nullopt;
  return ChunkPlace{packs_[found->second.pack], found->second.offset, found->second.stored_size};
}

void PackWriter::Flush() {
  if (open_pack_ && open_pack_->index().entries.empty()) open_pack_.reset();
  if (open_pack_) StartUpload();
  AwaitUploads(0);
  // Wait for borrowed packs only after writing our own, so that two writers never wait for each
  // other.
  for (const SharedPack& pack : borrowed_) pack->durable.get();
}

void PackWriter::Keep() {
  std::vector<IndexedPack> packs;
  for (auto& [pack, shared] : std::exchange(unkept_, {})) packs.push_back(std::move(pack));
  log_.Announce(std::move(packs));
}

uint32_t PackWriter::IndexOf(const PackId& pack) {
  const auto [entry, is_new] = pack_indexes_.try_emplace(pack, packs_.size());
  if (is_new) packs_.push_back(pack);
  return entry->second;
}

void PackWriter::StartUpload() {
  ObjectStore& store = log_.store();
  AwaitUploads((store.IsLocal() ? kLocalUploadsAtOnce : kRemoteUploadsAtOnce) - 1);
  const IndexedPack indexed = IndexedPack::Of(open_id_, open_pack_->index());
  std::string pack = std::move(*open_pack_).Finish();
  open_pack_.reset();
  written_bytes_ += pack.size();
  if (keeping_ == Keeping::kOnRequest) unkept_.emplace_back(indexed, open_shared_);
  auto upload = [this, &store, indexed, shared = open_shared_, pack = std::move(pack)]() mutable {
    try {
      store.Put(keys::Pack(indexed.id), std::string(std::move(pack)));
      shared->written.set_value();
    } catch (const Error& error) {
      // Do not report kNotFound or kDamaged, which callers would take to be about the data that
      // they are reading.
      shared->written.set_exception(std::make_exception_ptr(
          Error(error.IsLoss() ? ErrorKind::kFailed : error.kind(),
                error.Within("store " + store.Name()).what(), error.error_number())));
    } catch (...) {
      shared->written.set_exception(std::current_exception());
    }
    shared->durable.get();
    if (keeping_ == Keeping::kAsWritten) log_.AnnounceSoon(indexed);
  };
  uploads_.push_back(std::async(std::launch::async, std::move(upload)));
}

void PackWriter::AwaitUploads(size_t leave) {
  // A failed upload stays at the front of the queue, so every later call throws too, and no layer
  // can come to refer to its pack.
  for (; uploads_.size() > leave; uploads_.pop_front()) uploads_.front().get();
}

}  // namespace dsec
