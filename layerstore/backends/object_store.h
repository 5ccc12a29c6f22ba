#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "layerstore/core/store_address.h"

namespace dsec {

// Takes the next piece of a stream. It may throw, which ends the stream.
using ByteSink = std::function<void(std::string_view)>;

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;  // Not zero.
};

struct ReadOptions {
  std::optional<ByteRange> range;
  // The object is replaceable, or a copy of it was damaged: go past any cache on the way.
  bool revalidate = false;
  // The caller has its own retries, or other stores to try, so the store should make none.
  bool once = false;
  // How long the store may send nothing before the read fails as kUnavailable.
  Duration patience = std::chrono::seconds(15);
  std::stop_token stop;
};

struct ObjectInfo {
  std::string key;
  uint64_t size = 0;
  int64_t written = 0;  // Unix seconds, by the store's clock.
};

// Returns whether the scan should go on.
using ObjectVisitor = std::function<bool(const ObjectInfo&)>;

// Named blobs: the one seam between DSec and wherever its data lies. Safe for concurrent use.
// Keys come from keys.h. Errors name the object, but leave the store's own name to the caller.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // For messages. It holds no password.
  virtual std::string Name() const = 0;
  // What the location resolves to: the same for all who reach this store, whatever their keys, and
  // for nobody who reaches another. It asks no server.
  virtual std::string Identity() { return Name(); }
  // Whether it keeps checksums of its own, so that writers need not read what they share.
  virtual bool GuardsContent() const { return false; }
  // Whether reading is as cheap as looking in a local cache.
  virtual bool IsLocal() const = 0;
  // Whether anything but Read() and Size() can work at all.
  virtual bool IsWritable() const = 0;

  // Passes the bytes to `sink` as they arrive. Throws kNotFound, kDamaged if the object ends
  // before the range does, or kUnavailable.
  virtual void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) = 0;
  // Nothing if the object is absent.
  virtual std::optional<uint64_t> Size(const std::string& key) = 0;

  // Both are atomic and durable. Create returns false, and changes nothing, if the key exists.
  virtual bool Create(const std::string& key, std::string_view bytes) = 0;
  virtual void Put(const std::string& key, std::string_view bytes) = 0;
  // An absent key is no error.
  virtual void Delete(const std::string& key) = 0;
  // Visits the objects under `folder`, which is empty or ends in '/', in no particular order, on
  // the caller's thread. It sees every object that is there throughout, or throws.
  virtual void Scan(const std::string& folder, const ObjectVisitor& visit) = 0;
  // Removes what killed writers left before `time`, which no scan shows. Returns its size.
  virtual uint64_t DeleteUnfinished(int64_t /*time*/) { return 0; }

  // All that Scan() visits.
  std::vector<ObjectInfo> Inventory(const std::string& folder);
  // Up to `limit` keys, from Scan().
  std::vector<std::string> List(const std::string& folder, size_t limit = SIZE_MAX);

  // Read() into a string.
  std::string Get(const std::string& key, const ReadOptions& options = {});
  std::optional<std::string> GetIfExists(const std::string& key, const ReadOptions& options = {});

  // `pace` hears of each piece that is read or written, and may hold it up. Set it before any use.
  void SetPace(std::function<void(size_t bytes)> pace) { pace_ = std::move(pace); }

 protected:
  void Pace(size_t bytes) const {
    if (pace_) pace_(bytes);
  }

 private:
  std::function<void(size_t)> pace_;
};

// For work that waits on a store more than on a processor.
constexpr size_t kObjectsAtOnce = 16;

// The location in `address` is an absolute directory or an s3:// or http(s):// URL. This does not
// touch it yet.
std::shared_ptr<ObjectStore> OpenStore(const std::string& address);
std::shared_ptr<ObjectStore> OpenDirectoryStore(const std::string& directory);
std::shared_ptr<ObjectStore> OpenHttpStore(const StoreAddress& address);
std::shared_ptr<ObjectStore> OpenS3Store(const StoreAddress& address);

}  // namespace dsec
