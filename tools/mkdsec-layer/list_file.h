// What the subcommands that take `--from-file LIST` share.
#pragma once

#include <optional>
#include <string>

namespace dsec {

struct ListFile {
  // `path` may be "-" for standard input.
  static ListFile Read(const std::string& path);

  // Prints the error of one line.
  void Complain(size_t line, const std::string& error) const;

  std::string name;  // For messages.
  std::string text;  // Decoded.
};

// Parses the value of --jobs.
size_t ParseJobs(const std::optional<std::string>& text);

}  // namespace dsec
