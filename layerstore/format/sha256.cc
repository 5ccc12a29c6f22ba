#include "layerstore/format/sha256.h"

#include <openssl/evp.h>

#include "base/error.h"

namespace dsec {
namespace {

void CheckOpenSsl(int result) {
  if (result != 1) Fail("OpenSSL cannot compute SHA-256; check its configuration");
}

// Looking the algorithm up takes a global lock, so it is done once.
const EVP_MD* Algorithm() {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return algorithm;
}

}  // namespace

Digest Sha256(std::string_view bytes) {
  Sha256Stream stream;
  stream.Update(bytes);
  return stream.Finish();
}

Sha256Stream::Sha256Stream() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  CheckOpenSsl(context_ ? EVP_DigestInit_ex(context_.get(), Algorithm(), nullptr) : 0);
}

void Sha256Stream::Update(std::string_view bytes) {
  CheckOpenSsl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

Digest Sha256Stream::Finish() {
  char bytes[Digest::kSize];
  CheckOpenSsl(
      EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(bytes), nullptr));
  return Digest(bytes);
}

}  // namespace dsec
