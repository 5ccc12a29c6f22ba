// Compresses a stream with gzip on all cores.
#pragma once

#include <deque>
#include <future>

#include "layerstore/backends/object_store.h"

namespace dsec {

// The output is a series of gzip members, one for each fixed-size block of the input. It depends on
// neither the number of cores nor how the input is split into pieces.
class GzipWriter {
 public:
  explicit GzipWriter(ByteSink output) : output_(std::move(output)) {}

  void Write(std::string_view bytes);
  void Finish();

 private:
  void StartBlock();
  void WriteUntil(size_t blocks_left);

  const ByteSink output_;
  std::string block_;
  std::deque<std::future<std::string>> compressing_;
};

}  // namespace dsec
