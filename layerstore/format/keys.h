// The key of each object in a store. Every key is derived from a name or a digest, so a reader
// never has to list the store. No part of a NAME starts with '_', so the keys of different names
// never collide.
#pragma once

#include <string>

#include <vector>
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
constexpr const char* kLenders = "profiles/lenders/";
constexpr const char* kProfileLocks = "profiles/locks/";
constexpr const char* kHints = "hints/";
constexpr const char* kIndexHead = "index/head";
constexpr const char* kIndexEntries = "index/log/";
constexpr const char* kIndexParts = "index/parts/";
constexpr const char* kTombstones = "tombstones/";
constexpr const char* kLeases = "tombstones/lease-";
constexpr const char* kLeaving = "leaving/";
constexpr const char* kDamage = "damage/";
constexpr const char* kImports = "imports/";
constexpr const char* kChains = "chains/";
constexpr const char* kStacks = "stacks/";
constexpr const char* kExports = "exports/";
constexpr const char* kPulls = "pulls/";
constexpr const char* kBuilds = "builds/";
constexpr const char* kCommits = "commits/";
constexpr const char* kCondemned = "condemned/";
constexpr const char* kVerdicts = "verdicts/";

std::string Ref(const LayerRef& tag);
// The inverse of Ref(). Returns nothing if `key` is not the key of a ref.
std::optional<LayerRef> TagOfRef(std::string_view key);
// A hint that records the layer last published under any version of `name`.
std::string Newest(const LayerRef& name);

// A layer's manifest, or an environment.
std::string Manifest(const Digest& digest);
std::string Metadata(const Digest& layer);
std::string ChunkList(const Digest& layer);
std::string Locations(const Digest& layer);
// Returns the digest in `key`, if one of the four functions above made the key.
std::optional<Digest> OwnerOf(const std::string& key);

std::string Pack(const PackId& id);
// The inverse of Pack() and ProfilePack().
std::optional<PackId> PackOf(const std::string& key);

// These convert the key of a condemned list to the key of its verdict, and back.
std::string VerdictOf(const std::string& list);
std::string ListOf(const std::string& verdict);

// One object of a pin. `pin` distinguishes pins of the same content, and is empty in format 1.
std::string Pin(const Digest& target, const std::string& pin);
// A marker that exists while no name refers to the layer or environment.
std::string Leaving(const Digest& digest);
std::string Damage(const PackId& id);

std::string IndexEntry(uint64_t number);
std::string IndexPart(const PackId& id);

// The conversion record of the image layer with this uncompressed digest.
std::string Conversions(const Digest& diff_id);
// The records of image_records.h.
std::string Chain(const Digest& chain);
std::string Stack(const std::vector<Digest>& layers);
std::string Export(const Digest& variant);
std::string Pull(const Digest& manifest);
std::string Build(const Digest& fingerprint);

// The folder of a project's commit records, and the record of one name.
std::string Commits(const std::string& project);
std::string Commit(const std::string& project, const LayerRef& tag);

std::string ProfileOfLayer(const Digest& layer);
std::string ProfileOfName(const LayerRef& name);
std::string ProfilePack(const PackId& id);
// The list of lenders for a file with this path and size.
std::string Lenders(std::string_view path, uint64_t size);
// The object that exists while someone rewrites the profile at `key`.
std::string ProfileLock(std::string_view key);

}  // namespace dsec::keys
