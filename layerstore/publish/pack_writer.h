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

// Puts chunks in new packs, in the order given. Destroying it deletes those that it has not kept.
class PackWriter {
 public:
  enum class Keeping {
    kOnRequest,
    // A writer that is killed then finds its finished packs again, through the index.
    kAsWritten,
  };

  // With an `exchange`, it shares chunks with the other writers there. A pack that one of those has
  // come to need is written and kept whatever becomes of this writer.
  explicit PackWriter(IndexLog& log, Keeping keeping = Keeping::kOnRequest,
                      ChunkExchange* exchange = nullptr);
  PackWriter(const PackWriter&) = delete;
  PackWriter& operator=(const PackWriter&) = delete;
  ~PackWriter();

  // Adds a chunk, unless it has been added before.
  ChunkLocation Add(const Digest& digest, uint32_t size, std::string_view stored);
  std::optional<ChunkPlace> Find(const Digest& digest) const;
  // Frees the memory that those two need to know a chunk again.
  void ForgetChunks() { added_ = {}; }

  // Returns when all that was added is durable. Once it has thrown, it always does.
  void Flush();
  // Offers the packs to other writers, who may depend on them from now on. Flush() first.
  void Keep();

  // What a location's `pack` indexes.
  const std::vector<PackId>& packs() const { return packs_; }
  // The index of a pack that is already in the store.
  uint32_t IndexOf(const PackId& pack);
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  using SharedPack = std::shared_ptr<ChunkExchange::Pack>;

  void SettleLoans();
  void StartUpload();
  void AwaitUploads(size_t leave);

  IndexLog& log_;
  const Keeping keeping_;
  ChunkExchange* const exchange_;
  ChunkExchange::Seat seat_;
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
