#pragma once

#include <string>
#include <string_view>

#include "base/cleanup.h"
#include "base/fd.h"

namespace dsec {

// Where a command writes one long result. A regular file appears whole at Commit(), or not at all.
// Standard output, which is "-", a pipe or a device gets the bytes as they come.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);

  bool IsTerminal() const;
  uint64_t size() const { return size_; }

  void Write(std::string_view bytes);
  // Adds zeros up to `size`. In a regular file they are a hole.
  void ExtendTo(uint64_t size);
  void Commit();

 private:
  const std::string name_;
  // Both are empty for a stream.
  Path target_;
  Path temporary_;
  Cleanup remove_temporary_;
  Fd file_;
  uint64_t size_ = 0;
};

}  // namespace dsec
