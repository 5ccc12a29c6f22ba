// Refs: what names point at.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layerstore/backends/store_list.h"
#include "layerstore/core/codec.h"

namespace dsec {

struct Ref {
  static constexpr ObjectType kType{"rf", "ref"};

  LayerRef name;  // Pinned to its target's digest.
  int64_t published = 0;
  // For an environment, the object itself, which saves every cold start a round trip.
  std::optional<std::string> environment;
  // Of `published`. It orders versions that were published within one second.
  uint32_t nanoseconds = 0;

  static Ref Now(LayerRef name, std::optional<std::string> environment = std::nullopt);

  const Digest& target() const { return *name.digest(); }
  // The environment's, or else the target itself.
  std::vector<LayerRef> Layers() const;

  // Checks that the ref is whole and agrees with itself.
  static Ref Decode(std::string_view object);
  static void Fields(auto& self, auto& visit) {
    visit(self.name, self.published, self.nanoseconds, self.environment);
  }
};

// Throws kNotFound if `tag` is not in the store.
Ref ReadRef(ObjectStore& store, const LayerRef& tag);

// Every tag in the store that starts with `prefix`, sorted.
std::vector<LayerRef> ListTags(ObjectStore& store, std::string_view prefix = "");

// Throws kForbidden if `project` is not empty, and one of `stores` has `tag` for something that it
// did not make.
void RequireOwnTag(const StoreList& stores, const LayerRef& tag, const std::string& project);

// Throws if `tag` stands for something other than `target` and may not move.
void CheckTagIsFree(ObjectStore& store, const LayerRef& tag, const Digest& target, bool force);

// Points `ref.name` at its target, leaving a tombstone for any old one. Only `latest` moves
// without `force`: of two writers of another version, one wins and the other gets an error.
// A `project` moves only what it made.
void WriteRef(ObjectStore& store, const Ref& ref, bool force, const std::string& project = "");

// Drops a name, and leaves a tombstone so that what it stood for outlives it.
void RemoveRef(ObjectStore& store, const LayerRef& name);

// The layer last published under any version of `name`. Only a hint: it may be gone.
std::optional<Digest> FindNewest(ObjectStore& store, const LayerRef& name);
// WriteRef() does this by itself.
void NoteNewest(ObjectStore& store, const LayerRef& name, const Digest& layer);

}  // namespace dsec
