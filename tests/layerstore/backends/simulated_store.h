// A simulated store in memory, with a clock that tests move, and with a hook on every operation.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "base/fd.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/core/digest.h"
#include "layerstore/gc/collector.h"
#include "tests/support/tar_writer.h"

namespace dsec {

class SimulatedStore final : public ObjectStore,
                             public std::enable_shared_from_this<SimulatedStore> {
 public:
  // Runs before each operation: "read", "size", "create", "put", "delete" or "scan". It may block,
  // or throw.
  using Hook = std::function<void(std::string_view operation, const std::string& key)>;

  static std::shared_ptr<SimulatedStore> New();
  // The same objects, as another process sees them.
  std::shared_ptr<SimulatedStore> View(Hook hook) const;
  // The copy has its own objects.
  std::shared_ptr<SimulatedStore> Clone() const;

  int64_t Now() const { return UnixSeconds() + state_->seconds_passed; }
  void Pass(Duration time) {
    state_->seconds_passed += std::chrono::ceil<std::chrono::seconds>(time).count();
  }
  uint64_t BytesUnder(const std::string& folder);
  bool AnyObjectHas(std::string_view bytes);
  // Makes writers trust the stored content, as they do with S3.
  void GuardContent() { state_->guards_content = true; }
  // Flips a bit in the first pack that has these incompressible bytes.
  void Damage(std::string_view random_bytes);

  // These functions do what the programs would do.
  Digest Build(const std::string& name, const std::vector<TarEntry>& entries,
               const Path& index_copies = {});
  void BuildSnapshot(const std::string& name, const std::string& on);
  Digest Compose(const std::string& name, const std::string& layers);
  void Remove(const std::string& name);
  CollectOptions CollectorOptions();
  CollectReport Collect(Duration grace = std::chrono::days(7));
  // Empty if `verify` finds all names whole.
  std::string Problems();

  std::string Name() const override { return state_->name; }
  bool GuardsContent() const override { return state_->guards_content; }
  bool IsLocal() const override { return true; }
  bool IsWritable() const override { return true; }
  void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) override;
  std::optional<uint64_t> Size(const std::string& key) override;
  bool Create(const std::string& key, std::string_view bytes) override;
  void Put(const std::string& key, std::string_view bytes) override;
  void Delete(const std::string& key) override;
  void Scan(const std::string& folder, const ObjectVisitor& visit) override;

 private:
  struct Object {
    std::shared_ptr<const std::string> bytes;
    int64_t written = 0;
  };
  struct State {
    std::string name = "simulated";
    bool guards_content = false;
    std::atomic<int64_t> seconds_passed = 0;
    std::mutex mutex;
    std::map<std::string, Object> objects;
  };

  std::shared_ptr<const std::string> Find(const std::string& key) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
  Hook hook_ = [](std::string_view, const std::string&) {};
};

}  // namespace dsec
