// Reads and writes fixed-width numbers in stored objects.
#pragma once

#include <bit>
#include <cstring>
#include <string>

namespace dsec {

static_assert(std::endian::native == std::endian::little, "big-endian machines need byte swaps");

template <typename T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void Append(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace dsec
