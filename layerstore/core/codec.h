// The encoding that all stored objects share. docs/format.md describes it.
//
// To make a struct encodable and decodable, list its fields once:
//   static void Fields(auto& self, auto& visit) { visit(self.name, self.size); }
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <memory>
#include "layerstore/core/digest.h"
#include "layerstore/core/names.h"

namespace dsec {

class Encoder {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (Put(values), ...);
  }
  std::string Take() { return std::move(bytes_); }

 private:
  void PutNumber(uint64_t number);
  void Put(const std::string& text);
  void Put(const Digest& digest) { bytes_ += digest.bytes(); }
  void Put(const LayerRef& ref) { Put(ref.ToString()); }

  template <typename T>
  void Put(const std::optional<T>& value) {
    Put(value.has_value());
    if (value) Put(*value);
  }
  template <typename T>
  void Put(const std::vector<T>& items) {
    PutNumber(items.size());
    for (const T& item : items) Put(item);
  }
  template <typename Key, typename Value>
  void Put(const std::map<Key, Value>& items) {
    PutNumber(items.size());
    for (const auto& [key, value] : items) (*this)(key, value);
  }
  template <typename T>
  void Put(const T& value) {
    if constexpr (std::integral<T>) {
      PutNumber(static_cast<uint64_t>(value));
    } else {
      T::Fields(value, *this);
    }
  }

  std::string bytes_;
};

// Throws kDamaged on anything that an Encoder would not have written.
class Decoder {
 public:
  // `what` names the object in errors. `bytes` and `what` must outlive the decoder.
  Decoder(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (Get(values), ...);
  }
  bool AtEnd() const { return rest_.empty(); }
  void ExpectEnd() const { Require(AtEnd()); }
  void Require(bool condition) const;

 private:
  uint64_t GetNumber();
  std::string_view GetBytes(uint64_t count);
  void Get(std::string& text) { text = GetBytes(GetNumber()); }
  void Get(Digest& digest) { digest = Digest(&GetBytes(Digest::kSize).front()); }
  void Get(LayerRef& ref);

  template <typename T>
  void Get(std::optional<T>& value) {
    bool present = false;
    Get(present);
    if (present) Get(value.emplace());
  }
  // Every item takes at least one byte, so a false count fails before it uses much memory.
  template <typename T>
  void Get(std::vector<T>& items) {
    for (uint64_t count = GetNumber(); count > 0; --count) Get(items.emplace_back());
  }
  template <typename Key, typename Value>
  void Get(std::map<Key, Value>& items) {
    for (uint64_t count = GetNumber(); count > 0; --count) {
      Key key;
      Get(key);
      Require(items.empty() || items.rbegin()->first < key);
      Get(items[key]);
    }
  }
  template <typename T>
  void Get(T& value) {
    if constexpr (std::integral<T>) {
      const uint64_t number = GetNumber();
      value = static_cast<T>(number);
      Require(static_cast<uint64_t>(value) == number);
    } else {
      T::Fields(value, *this);
    }
  }

  std::string_view rest_;
  std::string_view what_;
};

// Each kind of stored object has its own tag and format version.
struct ObjectType {
  std::string_view tag;  // Two letters.
  std::string_view name;
  uint16_t version = 1;
};

constexpr size_t kHeaderSize = 8;

std::string Header(const ObjectType& type);
bool HasTag(const ObjectType& type, std::string_view object);
// Returns the bytes after the header. A newer format version is refused with a message that says
// so.
std::string_view AfterHeader(const ObjectType& type, std::string_view object);

// Adds a header, a length and a checksum. This is for objects that are not verified by a digest.
std::string Seal(const ObjectType& type, std::string_view payload);
std::string_view Unseal(const ObjectType& type, std::string_view object);

// XXH3, which detects accidental damage but not forgery.
uint64_t Checksum(std::string_view bytes, uint64_t seed = 0);

// The same, for bytes that come in pieces.
class ChecksumStream {
 public:
  ChecksumStream();
  void Update(std::string_view bytes);
  uint64_t Finish() const;

 private:
  std::shared_ptr<void> state_;
};

template <typename T>
std::string EncodeFields(const T& value) {
  Encoder encoder;
  encoder(value);
  return encoder.Take();
}

template <typename T>
T DecodeFields(std::string_view payload, std::string_view what) {
  T value{};
  Decoder decoder(payload, what);
  decoder(value);
  decoder.ExpectEnd();
  return value;
}

// These two are for a struct that also has `static constexpr ObjectType kType`.
template <typename T>
std::string EncodeSealed(const T& value) {
  return Seal(T::kType, EncodeFields(value));
}

template <typename T>
T DecodeSealed(std::string_view object) {
  return DecodeFields<T>(Unseal(T::kType, object), T::kType.name);
}

}  // namespace dsec
