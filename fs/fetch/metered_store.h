// Measures the latency and bandwidth of a store, from which the size of read-ahead is chosen.
#pragma once

#include <mutex>

#include "fs/fetch/store_health.h"
#include "fs/fetch/traffic.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// Wraps a store, and counts and times the reads that go through it. While the store has asked for a
// pause with Retry-After, reads of data fail at once and send no request.
class MeteredStore final : public ObjectStore {
 public:
  explicit MeteredStore(std::shared_ptr<ObjectStore> store) : store_(std::move(store)) {}

  struct Link {
    double latency = 0;  // Seconds to a request's first byte.
    // Bytes per second over all connections, limited by how fast the node consumes them.
    double bandwidth = 0;

    // The bytes that can arrive during one round trip. Reading this much ahead at most doubles the
    // cost of a miss.
    uint64_t RoundTripBytes() const { return static_cast<uint64_t>(latency * bandwidth); }
  };

  Link link() const;
  const StoreHealth& health() const { return health_; }
  // Its failed requests are those that met an outage or a refusal.
  Traffic& traffic() { return traffic_; }
  uint64_t bytes() const { return traffic_.fetched_bytes; }
  uint64_t requests() const { return traffic_.requests; }

  // Replaces the wrapped store with one that reaches the same location, such as with new
  // credentials.
  void Replace(std::shared_ptr<ObjectStore> store);

  std::string Identity() override { return inner()->Identity(); }
  bool GuardsContent() const override { return inner()->GuardsContent(); }
  std::string Name() const override { return inner()->Name(); }
  bool IsLocal() const override { return inner()->IsLocal(); }
  bool IsWritable() const override { return inner()->IsWritable(); }
  void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) override;
  std::optional<uint64_t> Size(const std::string& key) override { return inner()->Size(key); }
  bool Create(const std::string& key, std::string_view bytes) override {
    return inner()->Create(key, bytes);
  }
  void Put(const std::string& key, std::string_view bytes) override { inner()->Put(key, bytes); }
  void Delete(const std::string& key) override { inner()->Delete(key); }
  void Scan(const std::string& folder, const ObjectVisitor& visit) override {
    inner()->Scan(folder, visit);
  }

 private:
  std::shared_ptr<ObjectStore> inner() const;
  void HoldOff(const Error& refusal);
  void NotePiece(size_t size, std::optional<double> latency);

  StoreHealth health_;
  Traffic traffic_;

  mutable std::mutex mutex_;  // Guards all below.
  std::shared_ptr<ObjectStore> store_;
  Clock::time_point held_off_until_;
  std::optional<Error> refusal_;  // The answer that asked us to hold off.
  std::optional<double> latency_;
  int flowing_ = 0;  // The number of reads that have received their first byte but not their last.
  Clock::time_point last_piece_;
  // The recently received bytes, and the time that they took. The initial values are a small sample
  // at 100 MB/s.
  double sample_bytes_ = 100e3;
  double sample_seconds_ = 1e-3;
};

}  // namespace dsec
