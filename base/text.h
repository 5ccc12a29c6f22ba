// Helpers for strings, and for the text files that users write.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

// Returns the pieces between separators, including empty ones. The pieces point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Join(const std::vector<std::string>& pieces, std::string_view separator);
std::string_view Trim(std::string_view text);

std::string ToHex(std::string_view bytes);
// Accepts lower-case digits only, so that each byte string has exactly one hexadecimal form.
std::optional<std::string> FromHex(std::string_view hex);

bool IsUtf8(std::string_view bytes);

// Returns one line of valid UTF-8, in which control characters and invalid bytes are written as
// \xNN.
std::string Printable(std::string_view bytes);

// Normalises a UTF-8 file as an editor saved it: drops a byte-order mark, and turns CRLF and CR
// into LF. Throws if the file holds a NUL byte, as UTF-16 does. The caller adds the file's name to
// that error.
std::string DecodeTextFile(std::string_view bytes);

// Reads and decodes a text file of at most `limit` bytes. A missing file reads as empty. Errors
// name the file.
std::string ReadTextFile(const std::filesystem::path& path, size_t limit = SIZE_MAX);

}  // namespace dsec
