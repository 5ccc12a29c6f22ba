#include "layerstore/read/layer_objects.h"

#include <zstd.h>

#include <memory>

#include "base/error.h"
#include "layerstore/core/environment.h"
#include "layerstore/core/little_endian.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

constexpr ObjectType kMetadataType{"md", "metadata"};
// Every cold start transfers the metadata, so it is compressed harder than a chunk.
constexpr int kMetadataLevel = 7;
// A reader's window then fits in the processor's cache, for under 1% in size.
constexpr int kMetadataWindowLog = 17;

}  // namespace

std::string ReadManifestObject(ObjectStore& store, const Digest& digest,
                               const ReadOptions& options) {
  std::string object = store.Get(keys::Manifest(digest), options);
  if (Sha256(object) != digest) Fail(ErrorKind::kDamaged, "the manifest does not match its digest");
  return object;
}

Manifest ReadManifest(ObjectStore& store, const Digest& layer, const ReadOptions& options) {
  const std::string object = ReadManifestObject(store, layer, options);
  if (HasTag(Environment::kType, object)) {
    Fail("that digest is an environment's, not a layer's; write it with env/");
  }
  return Manifest::Decode(object);
}

Digest StreamMetadata(ObjectStore& store, const Digest& layer, const ReadOptions& options,
                      const ByteSink& sink) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  std::string header;
  std::string buffer(ZSTD_DStreamOutSize(), '\0');
  Sha256Stream hash;
  uint64_t total = 0;
  store.Read(keys::Metadata(layer), options, [&](std::string_view piece) {
    if (const size_t missing = kHeaderSize - header.size(); missing > 0) {
      header += piece.substr(0, missing);
      if (header.size() < kHeaderSize) return;
      AfterHeader(kMetadataType, header);
      piece.remove_prefix(missing);
    }
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    for (bool full = false; in.pos < in.size || full;) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      const size_t result = ZSTD_decompressStream(context.get(), &out, &in);
      total += out.pos;
      if (ZSTD_isError(result) != 0 || total > kMaxMetadataSize) {
        Fail(ErrorKind::kDamaged, "the metadata does not decompress");
      }
      hash.Update({buffer.data(), out.pos});
      sink({buffer.data(), out.pos});
      full = out.pos == out.size;
    }
  });
  return hash.Finish();
}

void CheckMetadata(const Manifest& manifest, const Digest& actual) {
  if (actual != manifest.metadata) {
    Fail(ErrorKind::kDamaged, "the metadata does not match the layer's digest");
  }
}

std::string CompressMetadata(std::string_view metadata) {
  const size_t bound = ZSTD_compressBound(metadata.size());
  const auto frame = std::make_unique_for_overwrite<char[]>(bound);
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, kMetadataLevel);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_windowLog, kMetadataWindowLog);
  const size_t size =
      ZSTD_compress2(context.get(), frame.get(), bound, metadata.data(), metadata.size());
  if (ZSTD_isError(size) != 0) Fail("cannot compress the metadata: {}", ZSTD_getErrorName(size));
  return Header(kMetadataType).append(frame.get(), size);
}

std::vector<Chunk> ReadChunkList(ObjectStore& store, const Digest& layer, const Manifest& manifest,
                                 const ReadOptions& options) {
  const std::string object = store.Get(keys::ChunkList(layer), options);
  std::string_view rest = AfterHeader(kChunkListType, object);
  std::vector<Chunk> chunks;
  for (size_t page = 0; page < manifest.pages.size(); ++page) {
    const std::string_view bytes = rest.substr(0, manifest.PageSize(page));
    if (bytes.size() != manifest.PageSize(page) || Sha256(bytes) != manifest.pages[page].digest) {
      Fail(ErrorKind::kDamaged, "the chunk list does not match the layer's digest");
    }
    const std::vector<Chunk> more = manifest.DecodePage(page, bytes);
    chunks.insert(chunks.end(), more.begin(), more.end());
    rest.remove_prefix(bytes.size());
  }
  return chunks;
}

Locations ReadLocations(ObjectStore& store, const Digest& layer, ReadOptions options) {
  options.revalidate = true;
  Locations locations = Locations::Decode(store.Get(keys::Locations(layer), options));
  if (locations.layer != layer) {
    Fail(ErrorKind::kDamaged, "the list of chunk locations belongs to another layer");
  }
  return locations;
}

void CheckLocations(const Manifest& manifest, const Locations& locations) {
  if (locations.chunks.size() != manifest.chunk_count) {
    Fail(ErrorKind::kDamaged, "the list of chunk locations does not fit the chunk list");
  }
}

std::vector<ChunkClaim> ReadClaims(ObjectStore& store, const Digest& layer,
                                   const Locations& locations) {
  const Manifest manifest = ReadManifest(store, layer);
  CheckLocations(manifest, locations);
  return ClaimsOf(ReadChunkList(store, layer, manifest), locations);
}

std::vector<LayerRef> BasesIn(ObjectStore& store, const Manifest& manifest) {
  std::vector<LayerRef> bases;
  for (const Digest& base : manifest.made_on) {
    if (store.Size(keys::Manifest(base))) bases.emplace_back(base);
  }
  return bases;
}

PackIndex ReadPackIndex(ObjectStore& store, const PackId& pack) {
  const std::string key = keys::Pack(pack);
  const auto require = [&](bool condition) {
    if (!condition) Fail(ErrorKind::kDamaged, "{} has no valid index", key);
  };
  const uint64_t size = store.Size(key).value_or(0);
  require(size > kHeaderSize + sizeof(uint32_t));
  const uint64_t end = size - sizeof(uint32_t);
  const auto length =
      Load<uint32_t>(store.Get(key, {.range = ByteRange{end, sizeof(uint32_t)}}).data());
  require(length > 0 && length < end);
  auto index = DecodeSealed<PackIndex>(store.Get(key, {.range = ByteRange{end - length, length}}));
  require(index.offset() == end - length);
  return index;
}

}  // namespace dsec
