// Reading and writing refs. A ref is the object that maps a name to the digest of a layer or an
// environment.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layerstore/backends/store_list.h"
#include "layerstore/core/codec.h"

namespace dsec {

struct Ref {
  static constexpr ObjectType kType{"rf", "ref"};

  LayerRef name;  // Includes the digest of the target.
  int64_t published = 0;
  // If the target is an environment, this is a copy of its object, which saves every cold start a
  // round trip.
  std::optional<std::string> environment;
  // The fraction of a second for `published`. It orders versions that were published within one
  // second.
  uint32_t nanoseconds = 0;

  static Ref Now(LayerRef name, std::optional<std::string> environment = std::nullopt);

  const Digest& target() const { return *name.digest(); }
  // Returns the environment's layers, or the target itself if it is a layer.
  std::vector<LayerRef> Layers() const;

  // Throws kDamaged if the ref is corrupt or its fields contradict each other.
  static Ref Decode(std::string_view object);
  static void Fields(auto& self, auto& visit) {
    visit(self.name, self.published, self.nanoseconds, self.environment);
  }
};

// Throws kNotFound if `tag` is not in the store.
Ref ReadRef(ObjectStore& store, const LayerRef& tag);

// Returns every tag in the store that starts with `prefix`, sorted.
std::vector<LayerRef> ListTags(ObjectStore& store, std::string_view prefix = "");

// Throws kForbidden if, in any of `stores`, `tag` points at something that `project` did not make.
// An empty `project` may use any tag.
void RequireOwnTag(const StoreList& stores, const LayerRef& tag, const std::string& project);

// Throws if `tag` already points at something other than `target` and may not be moved.
void CheckTagIsFree(ObjectStore& store, const LayerRef& tag, const Digest& target, bool force);

// Points `ref.name` at its target, and leaves a tombstone for the previous target, if any. Without
// `force`, only the version `latest` can be moved: if two writers publish any other version, one
// succeeds and the other gets an error. If `project` is given, it can move only refs to what it
// made.
void WriteRef(ObjectStore& store, const Ref& ref, bool force, const std::string& project = "");

// Removes a name. A tombstone keeps its target from being collected at once.
void RemoveRef(ObjectStore& store, const LayerRef& name);

// Returns the layer that was last published under any version of `name`. This is only a hint, and
// the layer may no longer exist.
std::optional<Digest> FindNewest(ObjectStore& store, const LayerRef& name);
// Writes the hint that FindNewest() reads. WriteRef() already calls this.
void NoteNewest(ObjectStore& store, const LayerRef& name, const Digest& layer);

}  // namespace dsec
