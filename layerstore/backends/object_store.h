// The interface to the place where layers are kept: a directory, an S3 bucket or a web server.
//
// A store holds objects, which are byte strings named by the keys in format/keys.h. Everything
// above this folder reaches stored data through ObjectStore:
//
//   std::shared_ptr<ObjectStore> store = OpenStore("s3://bucket/prefix");
//   PrepareStore(*store);                    // Before the first write; see store_list.h.
//   store->Put(key, bytes);                  // Readers see the whole object or none of it.
//   bool is_new = store->Create(key, bytes); // Of several writers, exactly one succeeds.
//   std::string whole = store->Get(key);
//   store->Read(key, {.range = ByteRange{offset, size}}, sink);  // Streams a part of it.
//
// A store does not need to be trusted with content, since readers verify what it returns. It must
// report failures with the right ErrorKind, because callers use the kind to decide whether to retry
// or to try another store (see FromAnyStore() in store_list.h).
//
// To add a kind of store:
//   1. Implement ObjectStore in a new file in this folder. http_store.cc is the shortest example.
//      Call Pace() for each piece that is transferred, so that bandwidth limits apply.
//   2. Declare its Open function below, and add its URL scheme to OpenStore() in object_store.cc.
//   3. If it takes credentials from environment variables, add those to core/store_address.cc,
//      so that they reach the daemon.
//   4. Run the checks in tests/layerstore/backends/store_contract.h against it.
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

// Receives the next piece of a stream. It may throw, which ends the stream.
using ByteSink = std::function<void(std::string_view)>;

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;  // Must not be zero in a read.
};

struct ReadOptions {
  std::optional<ByteRange> range;
  // Bypasses any cache between the caller and the store. Set this for objects that can be replaced,
  // and after receiving a damaged copy.
  bool revalidate = false;
  // Makes a single attempt. Set this if the caller retries by itself or has other stores to try.
  bool once = false;
  // The read fails with kUnavailable if the store sends nothing for this long.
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

// Safe for concurrent use. Error messages name the object, and the caller adds the store's name.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // The name to show in messages. It contains no password.
  virtual std::string Name() const = 0;
  // Identifies the store itself. The result is equal for all callers who reach this store, whatever
  // their credentials, and different for any other store. No request is sent.
  virtual std::string Identity() { return Name(); }
  // Whether the store keeps its own checksums. If so, a writer can reuse existing chunks without
  // reading them back.
  virtual bool GuardsContent() const { return false; }
  // Whether reading is as cheap as looking in a local cache.
  virtual bool IsLocal() const = 0;
  // If false, only Read() and Size() work.
  virtual bool IsWritable() const = 0;

  // Passes the bytes to `sink` as they arrive. Throws kNotFound, kDamaged if the object ends
  // before the range does, or kUnavailable.
  virtual void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) = 0;
  // Returns nothing if the object does not exist.
  virtual std::optional<uint64_t> Size(const std::string& key) = 0;

  // Create() and Put() are atomic and durable. If the key exists, Create() returns false and
  // changes nothing, whereas Put() replaces the object.
  virtual bool Create(const std::string& key, std::string_view bytes) = 0;
  virtual void Put(const std::string& key, std::string_view bytes) = 0;
  // Deleting a key that does not exist is not an error.
  virtual void Delete(const std::string& key) = 0;
  // Calls `visit` on the caller's thread for each object under `folder`, in no particular order.
  // `folder` is empty or ends in '/'. The scan either visits every object that exists for its whole
  // duration, or throws.
  virtual void Scan(const std::string& folder, const ObjectVisitor& visit) = 0;
  // Removes partial objects that killed writers left before `time`. Scan() does not show those.
  // Returns the number of bytes removed.
  virtual uint64_t DeleteUnfinished(int64_t /*time*/) { return 0; }

  // Returns every object that Scan() visits.
  std::vector<ObjectInfo> Inventory(const std::string& folder);
  // Returns the keys of up to `limit` objects that Scan() visits.
  std::vector<std::string> List(const std::string& folder, size_t limit = SIZE_MAX);

  // Returns the result of Read() as a string.
  std::string Get(const std::string& key, const ReadOptions& options = {});
  std::optional<std::string> GetIfExists(const std::string& key, const ReadOptions& options = {});

  // `pace` is called for each piece that is read or written, and may block to limit the rate. Set
  // it before the store is used.
  void SetPace(std::function<void(size_t bytes)> pace) { pace_ = std::move(pace); }

 protected:
  void Pace(size_t bytes) const {
    if (pace_) pace_(bytes);
  }

 private:
  std::function<void(size_t)> pace_;
};

// How many objects to work on in parallel, when the time goes into waiting for a store.
constexpr size_t kObjectsAtOnce = 16;

// Opens the store at `address`, whose location is an absolute directory or an s3:// or http(s)://
// URL. The store is not contacted until its first use.
std::shared_ptr<ObjectStore> OpenStore(const std::string& address);
std::shared_ptr<ObjectStore> OpenDirectoryStore(const std::string& directory);
std::shared_ptr<ObjectStore> OpenHttpStore(const StoreAddress& address);
std::shared_ptr<ObjectStore> OpenS3Store(const StoreAddress& address);

}  // namespace dsec
