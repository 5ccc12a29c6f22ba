// Names and stored objects. A target adds the header or the seal itself, so that mutations reach
// the fields, and checks that whatever it accepts has one spelling.
#include "base/error.h"
#include "layerstore/core/environment.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"
#include "layerstore/format/profile.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/refs.h"
#include "layerstore/records/gc_protocol.h"
#include "tests/fuzz/target.h"

namespace dsec {
namespace {

void RunNames(std::string_view text) {
  for (const LayerRef& name : ParseEnvironment(text)) {
    Expect(LayerRef::Parse(name.ToString()) == name);
    // Names become keys, which must stay inside the store.
    const std::string key = "/" + name.family() + "/" + name.version();
    Expect(key.find("/.") == std::string::npos && key.find('\0') == std::string::npos);
  }
}

void RunSeal(std::string_view object) {
  Expect(Seal(Ref::kType, Unseal(Ref::kType, object)) == object);
}

void RunManifest(std::string_view fields) {
  // In version 1, unless that leaves bytes over.
  std::string object = Manifest().Encode().substr(0, kHeaderSize).append(fields);
  if (!BestEffort([&] { Manifest::Decode(object); }))
    object = Header(Manifest::kType).append(fields);
  const Manifest manifest = Manifest::Decode(object);
  Expect(manifest.Encode() == object);
  uint64_t listed = 0;
  for (size_t page = 0; page < manifest.pages.size(); ++page) {
    const uint64_t start = manifest.pages[page].start;
    Expect(manifest.PagesCovering(start, start + 1) == std::pair(page, page + 1));
    listed += manifest.PageSize(page);
  }
  Expect(listed == manifest.chunk_count * kChunkEntrySize);
}

// With its header, since it has two versions.
void RunEnvironment(std::string_view object) {
  const Environment environment = Environment::Decode(object);
  Expect(environment.Encode() == object);
  Environment once;
  once.Stack(environment);
  Environment twice = once;
  twice.Stack(environment);
  Expect(once.Encode() == twice.Encode());
}

void RunRef(std::string_view fields) {
  const std::string object = Seal(Ref::kType, fields);
  const Ref ref = Ref::Decode(object);
  Expect(EncodeSealed(ref) == object);
  Expect(!ref.environment || Sha256(*ref.environment) == ref.target());
}

void RunLease(std::string_view fields) {
  const std::string object = Seal(StoreLease::kType, fields);
  Expect(EncodeSealed(DecodeSealed<StoreLease>(object)) == object);
}

void RunChunkList(std::string_view page) {
  constexpr uint64_t kLimit = uint64_t{1} << 40;
  const uint64_t start = page.size() >= sizeof(uint64_t) ? Load<uint64_t>(&page[0]) : 0;
  const std::vector<Chunk> chunks = DecodePage(page, start, kLimit);
  Expect(EncodePage(chunks) == page);
  for (const Chunk& chunk : chunks) {
    const auto found = Overlapping(chunks, chunk.offset, chunk.end());
    Expect(chunk.end() <= kLimit && found.size() == 1 && found[0] == chunk);
  }
}

// A needless jump is a second spelling, so the values are compared.
void RunLocations(std::string_view fields) {
  const Locations locations = Locations::Decode(Seal(Locations::kType, fields));
  const Locations again = Locations::Decode(locations.Encode());
  Expect(again.chunks == locations.chunks && again.packs == locations.packs);
  for (const auto& [pack, offset, size] : locations.chunks) {
    Expect(pack < locations.packs.size() && size > 0 && offset + size > offset);
  }
}

void RunPack(std::string_view pack) {
  PackBuilder again;
  size_t offset = kHeaderSize;
  for (const PackEntry& entry : PackIndex::Of(pack).entries) {
    const std::string_view stored = pack.substr(offset, entry.stored_size);
    std::string plain(entry.size, '\0');
    if (ExpandAndVerifyChunk(stored, entry.digest, plain)) Expect(Sha256(plain) == entry.digest);
    again.Add(entry.digest, entry.size, stored);
    offset += entry.stored_size;
  }
  Expect(std::move(again).Finish() == pack);
}

// The first byte says how many bytes of chunks come before the index.
void RunPackIndex(std::string_view input) {
  if (input.empty()) return;
  const std::string index = Seal(PackIndex::kType, input.substr(1));
  std::string pack = PackBuilder().Finish().substr(0, kHeaderSize);
  pack.append(static_cast<uint8_t>(input[0]), 'c').append(index);
  Append(pack, static_cast<uint32_t>(index.size()));
  RunPack(pack);
}

void RunProfile(std::string_view fields) {
  const Profile profile = Profile::Decode(Seal(Profile::kType, fields));
  Expect(EncodeFields(Profile::Decode(profile.Encode()).traces) == EncodeFields(profile.traces));
  for (const Trace& trace : profile.traces) {
    for (const Trace::Read& read : trace.reads)
      Expect(read.offset < trace.files.at(read.file).size);
  }
}

// Stored plain, since few mutations survive decompression.
void RunTraces(std::string_view traces) {
  Encoder encoder;
  encoder(traces.size(), std::string(traces));
  RunProfile(encoder.Take());
}

template <typename T>
std::string FieldsOf(const T& sealed) {
  return std::string(Unseal(T::kType, sealed.Encode()));
}

}  // namespace

std::vector<FuzzTarget> ObjectTargets() {
  const std::string plain(300, 'a');
  const Digest digest = Sha256(plain);
  const LayerRef layer = LayerRef::Parse("base/library/debian:12.1").PinnedTo(digest);
  const Manifest manifest{.metadata_size = 4096,
                          .device_size = 1 << 30,
                          .chunk_count = kChunksPerPage + 1,
                          .pages = {{4096, digest}, {1 << 20, digest}},
                          .implied_directories = {40, 50},
                          .made_on = {digest}};
  const Environment environment{"amd64",
                                {layer, LayerRef(Sha256(""))},
                                {.variables = {{"A", "1"}, {"B", ""}},
                                 .path_additions = {"/bin"},
                                 .directory = "/",
                                 .command = {{"sh", "-c"}}}};
  Environment imported = environment;
  imported.image_configuration = R"({"config":{}})";
  imported.defaults.path_additions.emplace_back("/opt/bin:");
  const Ref layer_ref{layer, 1'700'000'000};
  const Ref environment_ref{LayerRef::Parse("env/a").PinnedTo(Sha256(environment.Encode())), 1,
                            environment.Encode()};
  const std::vector<Chunk> chunks = {{4096, 100, digest}, {4196, 1, digest}, {8192, 9, digest}};
  const Locations locations{digest, {{1, 2}, {3, 4}}, {{0, 8, 100}, {0, 108, 5}, {1, 8, 70'000}}};
  std::string stored;
  CompressChunk(plain, stored);
  PackBuilder pack;
  pack.Add(digest, 300, stored);
  pack.Add(Sha256("b"), 1, "b");
  const PackIndex index{{{digest, 300, 20}, {digest, 1, 1}}};
  const Trace trace{7, digest, {1, 2}, {{"bin/sh", 300}}, {{0, 0, {digest, 300, 20}}}};
  const Profile profile{{trace, trace}};

  return {
      {"names", {layer.ToString() + ", env/a," + digest.ToString(), "toolkit/a_b:V-1"}, RunNames},
      {"seal", {EncodeSealed(layer_ref)}, RunSeal},
      {"manifest", {EncodeFields(manifest)}, RunManifest},
      {"environment", {environment.Encode(), imported.Encode()}, RunEnvironment},
      {"lease", {EncodeFields(StoreLease{1, "node", {{layer, "a mount"}}})}, RunLease},
      {"ref", {EncodeFields(layer_ref), EncodeFields(environment_ref)}, RunRef},
      {"chunk-list", {EncodePage(chunks)}, RunChunkList},
      {"locations", {FieldsOf(locations)}, RunLocations},
      {"pack", {std::move(pack).Finish()}, RunPack},
      {"pack-index", {static_cast<char>(21) + EncodeFields(index)}, RunPackIndex},
      {"profile", {FieldsOf(profile)}, RunProfile},
      {"traces", {EncodeFields(profile.traces) + EncodeFields(profile.learned)}, RunTraces},
  };
}

}  // namespace dsec
