#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// A directory store whose reads a test can count, hold and fail. Safe for concurrent use.
class HeldStore final : public ObjectStore {
 public:
  struct Request {
    std::string key;
    ByteRange range;  // Empty for a whole object.
  };
  enum class Fate { kPass, kHold, kFail };
  using Rule = std::function<Fate(const Request&)>;

  explicit HeldStore(const std::string& directory) : store_(OpenDirectoryStore(directory)) {}

  // Decides for all requests to come, and again for those that are held. kFail is an outage.
  void SetRule(Rule rule);
  void SetFateOfPacks(Fate fate);
  // Every request for a pack so far, in the order of arrival.
  std::vector<Request> PackRequests() const;
  size_t HeldCount() const;

  std::string Name() const override { return store_->Name(); }
  bool IsLocal() const override { return false; }
  bool IsWritable() const override { return false; }
  void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) override;
  std::optional<uint64_t> Size(const std::string& key) override { return store_->Size(key); }
  bool Create(const std::string&, std::string_view) override { Fail("it is read-only"); }
  void Put(const std::string&, std::string_view) override { Fail("it is read-only"); }
  void Delete(const std::string&) override { Fail("it is read-only"); }
  void Scan(const std::string&, const ObjectVisitor&) override { Fail("it cannot list"); }

 private:
  const std::shared_ptr<ObjectStore> store_;

  mutable std::mutex mutex_;  // Guards all below.
  std::condition_variable_any changed_;
  Rule rule_ = [](const Request&) { return Fate::kPass; };
  std::vector<Request> pack_requests_;
  std::vector<const Request*> in_hand_;
};

}  // namespace dsec
