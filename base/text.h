// Bytes as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// The pieces between separators, empty ones too. They point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& pieces, std::string_view separator);
std::string_view Trim(std::string_view text);

std::string ToHex(std::string_view bytes);
// Accepts lower case only, so that bytes have one spelling.
std::optional<std::string> FromHex(std::string_view hex);

bool IsUtf8(std::string_view bytes);

// One line of valid UTF-8: control characters and stray bytes become \xNN.
std::string Printable(std::string_view bytes);

// The text of a file as an editor saved it, as UTF-8 with plain newlines: drops a byte-order
// mark, converts UTF-16, and turns CRLF and CR into LF.
std::string DecodeTextFile(std::string_view bytes);

}  // namespace dsec
