#include "layerstore/format/chunk_codec.h"

#include <zstd.h>

#include <memory>
#include <vector>

#include "layerstore/format/sha256.h"

namespace dsec {

void CompressChunk(std::string_view plain, std::string& out, Effort effort) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  thread_local std::vector<char> frame;
  frame.resize(std::max(frame.size(), ZSTD_compressBound(plain.size())));
  // Small tables fit in the processor's cache, and cost under 1% in size. 0 lets zstd choose.
  const bool usual = effort == Effort::kUsual;
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, static_cast<int>(effort));
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_hashLog, usual ? 14 : 0);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_chainLog, usual ? 13 : 0);
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), plain.data(), plain.size());
  if (ZSTD_isError(size) != 0) ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_only);
  const bool shorter = ZSTD_isError(size) == 0 && size < plain.size();
  out += shorter ? std::string_view(frame.data(), size) : plain;
}

bool ExpandChunk(std::string_view stored, std::span<char> plain) {
  if (stored.size() >= plain.size())
    return stored.copy(plain.data(), plain.size()) == stored.size();
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), stored.data(),
                             stored.size()) == plain.size();
}

bool ExpandAndVerifyChunk(std::string_view stored, const Digest& digest, std::span<char> plain) {
  return ExpandChunk(stored, plain) && Sha256({plain.data(), plain.size()}) == digest;
}

}  // namespace dsec
