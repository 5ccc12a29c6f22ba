#include "layerstore/read/refs.h"

#include <algorithm>

#include "base/error.h"
#include "layerstore/core/environment.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {
namespace {

struct NewestHint {
  static constexpr ObjectType kType{"nw", "hint"};
  Digest layer;
  static void Fields(auto& self, auto& visit) { visit(self.layer); }
};

// Returns the current ref of `tag`. With `force`, a damaged ref counts as missing, so that it can
// be replaced.
std::optional<Ref> ReadOldRef(ObjectStore& store, const LayerRef& tag, bool force) {
  try {
    return ReadRef(store, tag);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kNotFound) return std::nullopt;
    if (error.kind() != ErrorKind::kDamaged) throw;
    if (force) return std::nullopt;
    Fail(ErrorKind::kDamaged, "{}: {}; replace it with --force", tag.Label(), error.what());
  }
}

void RequireMadeBy(ObjectStore& store, const Ref& old, const std::string& project) {
  if (project.empty()) return;
  const std::string maker = old.environment ? Environment::Decode(*old.environment).project
                                            : ReadManifest(store, old.target()).project;
  if (maker == project) return;
  Fail(ErrorKind::kForbidden, "{} was not made by project {}; choose another name",
       old.name.Label(), project);
}

void CheckMayReplace(const Ref& old, const Digest& target, bool force) {
  if (force || old.target() == target || old.name.version() == "latest") return;
  Fail(
      ErrorKind::kConflict,
      "{} already exists with other content ({}); choose a new version, or replace it with --force",
      old.name.Label(), old.target().ToString());
}

}  // namespace

Ref Ref::Now(LayerRef name, std::optional<std::string> environment) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {std::move(name), now.tv_sec, std::move(environment), static_cast<uint32_t>(now.tv_nsec)};
}

std::vector<LayerRef> Ref::Layers() const {
  return environment ? Environment::Decode(*environment).layers : std::vector{name};
}

Ref Ref::Decode(std::string_view object) {
  auto ref = DecodeSealed<Ref>(object);
  const std::optional<Kind> kind = ref.name.kind();
  if (!ref.name.digest() || (kind && ref.environment.has_value() != (kind == Kind::kEnvironment)) ||
      (ref.environment && Sha256(*ref.environment) != ref.target())) {
    Fail(ErrorKind::kDamaged, "the ref contradicts itself");
  }
  return ref;
}

Ref ReadRef(ObjectStore& store, const LayerRef& tag) {
  Ref ref = Ref::Decode(store.Get(keys::Ref(tag), {.revalidate = true}));
  if (ref.name.Label() != tag.Label()) {
    Fail(ErrorKind::kDamaged, "the ref stored under that name belongs to {}", ref.name.Label());
  }
  return ref;
}

std::vector<LayerRef> ListTags(ObjectStore& store, std::string_view prefix) {
  // Only the complete, valid path components of the prefix can select a folder to list.
  std::string folder(prefix.substr(0, prefix.rfind('/') + 1));
  if (!BestEffort([&] { LayerRef::ParseTag(folder + "x"); })) folder.clear();
  std::vector<LayerRef> tags;
  for (const std::string& key : store.List(keys::kRefs + folder)) {
    const auto tag = keys::TagOfRef(key);
    if (tag && tag->Label().starts_with(prefix)) tags.push_back(*tag);
  }
  std::ranges::sort(tags, [](const LayerRef& a, const LayerRef& b) {
    return std::tie(a.family(), a.version()) < std::tie(b.family(), b.version());
  });
  return tags;
}

void RequireOwnTag(const StoreList& stores, const LayerRef& tag, const std::string& project) {
  if (project.empty()) return;
  // Check every store, since a name in the first store would hide the same name in the others.
  for (const std::shared_ptr<ObjectStore>& store : stores) {
    if (const auto old = ReadOldRef(*store, tag, /*force=*/false))
      RequireMadeBy(*store, *old, project);
  }
}

void CheckTagIsFree(ObjectStore& store, const LayerRef& tag, const Digest& target, bool force) {
  if (const auto old = ReadOldRef(store, tag, force)) CheckMayReplace(*old, target, force);
}

void WriteRef(ObjectStore& store, const Ref& ref, bool force, const std::string& project) {
  const std::string key = keys::Ref(ref.name);
  const std::string object = EncodeSealed(ref);
  if (!store.Create(key, object)) {
    const std::optional<Ref> old = ReadOldRef(store, ref.name, force && project.empty());
    if (old && old->target() == ref.target()) return;
    if (old) {
      RequireMadeBy(store, *old, project);
      CheckMayReplace(*old, ref.target(), force);
    } else if (!force || !project.empty()) {
      Fail("another writer is changing {}; try again", ref.name.Label());
    }
    WriteTombstone(store, old ? old->name : ref.name, ref.target());
    store.Put(key, object);
  }
  if (!ref.environment) NoteNewest(store, ref.name, ref.target());
}

void RemoveRef(ObjectStore& store, const LayerRef& name) {
  WriteTombstone(store, name, std::nullopt);
  store.Delete(keys::Ref(name));
}

void NoteNewest(ObjectStore& store, const LayerRef& name, const Digest& layer) {
  BestEffort([&] { store.Put(keys::Newest(name), EncodeSealed(NewestHint{layer})); });
}

std::optional<Digest> FindNewest(ObjectStore& store, const LayerRef& name) {
  std::optional<Digest> newest;
  BestEffort([&] {
    newest = DecodeSealed<NewestHint>(store.Get(keys::Newest(name), {.revalidate = true})).layer;
  });
  return newest;
}

}  // namespace dsec
