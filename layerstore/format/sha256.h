// Computes SHA-256 digests with OpenSSL.
#pragma once

#include <memory>
#include <string_view>

#include "layerstore/core/digest.h"

struct evp_md_ctx_st;

namespace dsec {

Digest Sha256(std::string_view bytes);

// Hashes bytes that arrive in pieces.
class Sha256Stream {
 public:
  Sha256Stream();
  void Update(std::string_view bytes);
  // Ends the stream.
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace dsec
