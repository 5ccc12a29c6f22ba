#include "tests/layerstore/backends/simulated_store.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "builder/layer/build.h"
#include "layerstore/publish/publish.h"
#include "layerstore/read/resolve.h"
#include "layerstore/verify/verify.h"

namespace dsec {

std::shared_ptr<SimulatedStore> SimulatedStore::New() { return std::make_shared<SimulatedStore>(); }

std::shared_ptr<SimulatedStore> SimulatedStore::View(Hook hook) const {
  auto view = New();
  view->state_ = state_;
  view->hook_ = std::move(hook);
  return view;
}

std::shared_ptr<SimulatedStore> SimulatedStore::Clone() const {
  auto clone = New();
  const std::scoped_lock lock(state_->mutex);
  clone->state_->objects = state_->objects;
  clone->state_->seconds_passed = state_->seconds_passed.load();
  return clone;
}

uint64_t SimulatedStore::BytesUnder(const std::string& folder) {
  uint64_t bytes = 0;
  for (const std::string& key : List(folder)) bytes += Size(key).value_or(0);
  return bytes;
}

bool SimulatedStore::AnyObjectHas(std::string_view bytes) {
  return std::ranges::any_of(
      List(""), [&](const std::string& key) { return Get(key).find(bytes) != std::string::npos; });
}

void SimulatedStore::Damage(std::string_view random_bytes) {
  for (const std::string& key : List("packs/")) {
    std::string pack = Get(key);
    const size_t offset = pack.find(random_bytes.substr(0, 32));
    if (offset == std::string::npos) continue;
    pack[offset] ^= 1;
    return Put(key, pack);
  }
  Fail("no pack has those bytes");
}

Digest SimulatedStore::Build(const std::string& name, const std::vector<TarEntry>& entries,
                             const Path& index_copies) {
  const TemporaryDirectory directory;
  WriteFile(directory.path() / "tar", Tar(entries));
  return BuildLayer({shared_from_this()}, {.tag = LayerRef::ParseTag(name),
                                           .source = directory.path() / "tar",
                                           .index_copies = index_copies});
}

void SimulatedStore::BuildSnapshot(const std::string& name, const std::string& on) {
  const TemporaryDirectory empty;
  BuildLayer({shared_from_this()},
             {.tag = LayerRef::ParseTag(name), .source = empty.path(), .on = ParseEnvironment(on)});
}

Digest SimulatedStore::Compose(const std::string& name, const std::string& layers) {
  return PublishEnvironment(*this, LayerRef::ParseTag(name),
                            Resolve(ParseEnvironment(layers), Alone(*this)), false);
}

void SimulatedStore::Remove(const std::string& name) {
  RemoveRef(*this, ReadRef(*this, LayerRef::ParseTag(name)).name);
}

CollectOptions SimulatedStore::CollectorOptions() {
  return {.now = [this] { return Now(); }, .wait = [this](Duration pause) { Pass(pause); }};
}

CollectReport SimulatedStore::Collect(Duration grace) {
  CollectOptions options = CollectorOptions();
  options.grace = grace;
  return CollectGarbage(*this, options);
}

std::string SimulatedStore::Problems() {
  std::string text;
  for (const auto& damage : Verify(shared_from_this(), {.with_fsck = false}).damage) {
    text += damage.name + ": " + Join(damage.problems, "; ") + "\n";
  }
  return text;
}

std::shared_ptr<const std::string> SimulatedStore::Find(const std::string& key) const {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->objects.find(key);
  return found == state_->objects.end() ? nullptr : found->second.bytes;
}

void SimulatedStore::Read(const std::string& key, const ReadOptions& options,
                          const ByteSink& sink) {
  hook_("read", key);
  const auto bytes = Find(key);
  if (!bytes) Fail(ErrorKind::kNotFound, "{} does not exist", key);
  const auto [offset, size] = options.range.value_or(ByteRange{0, bytes->size()});
  if (offset < bytes->size()) sink(std::string_view(*bytes).substr(offset, size));
  if (offset + size > bytes->size()) Fail(ErrorKind::kDamaged, "{} is cut short", key);
}

std::optional<uint64_t> SimulatedStore::Size(const std::string& key) {
  hook_("size", key);
  const auto bytes = Find(key);
  return bytes ? std::optional(bytes->size()) : std::nullopt;
}

bool SimulatedStore::Create(const std::string& key, std::string_view bytes) {
  hook_("create", key);
  const std::scoped_lock lock(state_->mutex);
  return state_->objects.try_emplace(key, Object{std::make_shared<std::string>(bytes), Now()})
      .second;
}

void SimulatedStore::Put(const std::string& key, std::string_view bytes) {
  hook_("put", key);
  const std::scoped_lock lock(state_->mutex);
  state_->objects[key] = {std::make_shared<std::string>(bytes), Now()};
}

void SimulatedStore::Delete(const std::string& key) {
  hook_("delete", key);
  const std::scoped_lock lock(state_->mutex);
  state_->objects.erase(key);
}

// In pages of two, so that others can act in the middle of a scan.
void SimulatedStore::Scan(const std::string& folder, const ObjectVisitor& visit) {
  std::string last = folder;
  for (size_t count = 0;; ++count) {
    if (count % 2 == 0) hook_("scan", last);
    std::unique_lock lock(state_->mutex);
    const auto next = state_->objects.upper_bound(last);
    if (next == state_->objects.end() || !next->first.starts_with(folder)) return;
    const ObjectInfo object{last = next->first, next->second.bytes->size(), next->second.written};
    lock.unlock();
    if (!visit(object)) return;
  }
}

}  // namespace dsec
