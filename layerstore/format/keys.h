// Where each object lies in a store. Every key follows from a name or a digest, so that a reader
// never lists. No part of a NAME starts with '_', so keys of different names never collide.
#pragma once

#include <string>

#include "layerstore/core/digest.h"
#include "layerstore/core/names.h"
#include "layerstore/format/pack.h"

namespace dsec::keys {

constexpr const char* kMarker = "dsec-store";
constexpr const char* kRefs = "refs/";
constexpr const char* kPins = "pins/";
constexpr const char* kManifests = "manifests/";
constexpr const char* kLayers = "layers/";
constexpr const char* kPacks = "packs/";
constexpr const char* kProfilePacks = "profiles/packs/";
constexpr const char* kLayerProfiles = "profiles/layers/";
constexpr const char* kNameProfiles = "profiles/names/";
constexpr const char* kHints = "hints/";
constexpr const char* kIndexHead = "index/head";
constexpr const char* kIndexEntries = "index/log/";
constexpr const char* kIndexParts = "index/parts/";
constexpr const char* kTombstones = "tombstones/";
constexpr const char* kLeases = "tombstones/lease-";
constexpr const char* kLeaving = "leaving/";
constexpr const char* kDamage = "damage/";
constexpr const char* kImports = "imports/";
constexpr const char* kCondemned = "condemned/";
constexpr const char* kVerdicts = "verdicts/";

std::string Ref(const LayerRef& tag);
// The tag that Ref() made `key` from, if any did.
std::optional<LayerRef> TagOfRef(std::string_view key);
// The layer last published under any version of `name`.
std::string Newest(const LayerRef& name);

// A layer's manifest, or an environment.
std::string Manifest(const Digest& digest);
std::string Metadata(const Digest& layer);
std::string ChunkList(const Digest& layer);
std::string Locations(const Digest& layer);
// The layer or environment that `key` belongs to, if it is one of those four.
std::optional<Digest> OwnerOf(const std::string& key);

std::string Pack(const PackId& id);
// The inverse of Pack() and ProfilePack().
std::optional<PackId> PackOf(const std::string& key);

// From a condemned list's key to its verdict's, and back.
std::string VerdictOf(const std::string& list);
std::string ListOf(const std::string& verdict);

// One part of a pin. `pin` tells it from others of that content, and is empty in format 1.
std::string Pin(const Digest& target, const std::string& pin);
// Is there while no name leads to that layer or environment.
std::string Leaving(const Digest& digest);
std::string Damage(const PackId& id);

std::string IndexEntry(uint64_t number);
std::string IndexPart(const PackId& id);

// What the image layer with this uncompressed digest was converted to.
std::string Conversions(const Digest& diff_id);

std::string ProfileOfLayer(const Digest& layer);
std::string ProfileOfName(const LayerRef& name);
std::string ProfilePack(const PackId& id);

}  // namespace dsec::keys
