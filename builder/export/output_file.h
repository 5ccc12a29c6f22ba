// The file or stream to which a command writes a large result.
#pragma once

#include <string>
#include <string_view>

#include "base/cleanup.h"
#include "base/fd.h"

namespace dsec {

// A regular file appears complete at Commit(), or not at all. Standard output (the path "-"), a
// pipe or a device receives the bytes as they are written.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);

  bool IsTerminal() const;
  uint64_t size() const { return size_; }

  void Write(std::string_view bytes);
  // Pads the output with zeros up to `size`. In a regular file the padding is a hole.
  void ExtendTo(uint64_t size);
  void Commit();

 private:
  const std::string name_;
  // Both paths are empty if the output is not a regular file.
  Path target_;
  Path temporary_;
  Cleanup remove_temporary_;
  Fd file_;
  uint64_t size_ = 0;
};

}  // namespace dsec
