// Collects chunks into new packs and uploads the packs to a store.
#pragma once

#include <deque>
#include <future>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "layerstore/format/locations.h"
#include "layerstore/publish/chunk_exchange.h"
#include "layerstore/publish/index_log.h"

namespace dsec {

// Chunks are packed in the order given. The destructor deletes the packs that have not been kept.
class PackWriter {
 public:
  enum class Keeping {
    // Packs are kept, and added to the index, when Keep() is called.
    kOnRequest,
    // Each pack is kept as soon as it is written. If the writer is killed, the next attempt finds
    // the finished packs through the index.
    kAsWritten,
  };

  // With an `exchange`, chunks are shared with the other writers on it. A pack that another writer
  // has come to need is written and kept even if this writer fails.
  explicit PackWriter(IndexLog& log, Keeping keeping = Keeping::kOnRequest,
                      ChunkExchange* exchange = nullptr);
  PackWriter(const PackWriter&) = delete;
  PackWriter& operator=(const PackWriter&) = delete;
  ~PackWriter();

  // Adds a chunk, unless it has been added before.
  ChunkLocation Add(const Digest& digest, uint32_t size, std::string_view stored);
  std::optional<ChunkPlace> Find(const Digest& digest) const;
  // Frees the memory in which Add() and Find() remember chunks.
  void ForgetChunks() { added_ = {}; }

  // Returns when every added chunk is durable. After it has thrown once, it always throws.
  void Flush();
  // Adds the packs to the index, after which other writers may depend on them. Call Flush() first.
  void Keep();

  // The list that ChunkLocation::pack is an index into.
  const std::vector<PackId>& packs() const { return packs_; }
  // Returns the index in packs() of a pack that is already in the store, and adds the pack if
  // needed.
  uint32_t IndexOf(const PackId& pack);
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  using SharedPack = std::shared_ptr<ChunkExchange::Pack>;

  void LeaveExchange();
  void StartUpload();
  void AwaitUploads(size_t leave);

  IndexLog& log_;
  const Keeping keeping_;
  ChunkExchange* const exchange_;
  ChunkExchange::MemberHandle exchange_handle_;
  std::set<SharedPack> borrowed_;
  std::vector<PackId> packs_;
  std::map<PackId, uint32_t> pack_indexes_;
  std::unordered_map<Digest, ChunkLocation> added_;
  std::optional<PackBuilder> open_pack_;
  PackId open_id_;
  SharedPack open_shared_;
  std::vector<std::pair<IndexedPack, SharedPack>> unkept_;
  std::deque<std::shared_future<void>> uploads_;
  uint64_t written_bytes_ = 0;
};

}  // namespace dsec
