#include "layerstore/core/codec.h"

#include <xxhash.h>

#include "base/error.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

constexpr std::string_view kMagic = "DSEC";
constexpr size_t kSealSize = kHeaderSize + 2 * sizeof(uint64_t);

}  // namespace

void Encoder::PutNumber(uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
  bytes_ += static_cast<char>(number);
}

void Encoder::Put(const std::string& text) {
  PutNumber(text.size());
  bytes_ += text;
}

void Decoder::Require(bool condition) const {
  if (!condition) Fail(ErrorKind::kDamaged, "the {} is malformed", what_);
}

uint64_t Decoder::GetNumber() {
  uint64_t number = 0;
  for (size_t i = 0; i < rest_.size(); ++i) {
    const auto byte = static_cast<uint8_t>(rest_[i]);
    // A number has at most 64 bits, and only its shortest encoding is valid.
    if ((i == 9 && byte != 1) || (i > 0 && byte == 0)) break;
    number |= static_cast<uint64_t>(byte & 0x7F) << (7 * i);
    if (byte >= 0x80) continue;
    rest_.remove_prefix(i + 1);
    return number;
  }
  Require(false);
  return 0;
}

std::string_view Decoder::GetBytes(uint64_t count) {
  Require(count <= rest_.size());
  const std::string_view bytes = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return bytes;
}

void Decoder::Get(LayerRef& ref) {
  const std::string_view text = GetBytes(GetNumber());
  Require(BestEffort([&] { ref = LayerRef::Parse(text); }) && ref.ToString() == text);
}

std::string Header(const ObjectType& type) {
  std::string header = std::string(kMagic).append(type.tag);
  Append(header, type.version);
  return header;
}

bool HasTag(const ObjectType& type, std::string_view object) {
  return object.size() >= kHeaderSize && object.starts_with(kMagic) &&
         object.substr(kMagic.size()).starts_with(type.tag);
}

std::string_view AfterHeader(const ObjectType& type, std::string_view object) {
  const int version = HasTag(type, object) ? Load<uint16_t>(&object[kHeaderSize - 2]) : 0;
  if (version == 0) Fail(ErrorKind::kDamaged, "the {} has no valid header", type.name);
  if (version > type.version) {
    Fail("the {} has format version {}, and this release reads up to {}; upgrade DSec", type.name,
         version, type.version);
  }
  return object.substr(kHeaderSize);
}

std::string Seal(const ObjectType& type, std::string_view payload) {
  std::string object = Header(type);
  Append<uint64_t>(object, payload.size());
  object += payload;
  Append(object, Checksum(object));
  return object;
}

std::string_view Unseal(const ObjectType& type, std::string_view object) {
  // The checksum has the same layout in every version and is checked first, so damage is never
  // mistaken for a newer format.
  const size_t checked = object.size() - sizeof(uint64_t);
  if (object.size() < kSealSize ||
      Load<uint64_t>(&object[kHeaderSize]) != object.size() - kSealSize ||
      Load<uint64_t>(&object[checked]) != Checksum(object.substr(0, checked))) {
    Fail(ErrorKind::kDamaged, "the {} fails its checksum", type.name);
  }
  return AfterHeader(type, object).substr(sizeof(uint64_t), object.size() - kSealSize);
}

uint64_t Checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

ChecksumStream::ChecksumStream() : state_(XXH3_createState(), XXH3_freeState) {
  if (XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get())) != XXH_OK) throw std::bad_alloc();
}

void ChecksumStream::Update(std::string_view bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), bytes.data(), bytes.size());
}

uint64_t ChecksumStream::Finish() const {
  return XXH3_64bits_digest(static_cast<XXH3_state_t*>(state_.get()));
}

}  // namespace dsec
