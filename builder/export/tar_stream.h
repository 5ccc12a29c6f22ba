// Writes entries of stored layers as a PAX tar.
#pragma once

#include <map>

#include "builder/tar/tar_header.h"
#include "layerstore/read/content_reader.h"

namespace dsec {

class TarStream {
 public:
  struct Options {
    ByteSink write;
    std::function<void()> tick;
    std::function<void(const std::string& message)> warn;
    // A file whose holes total no more than this is written with zeros, and not as a sparse file.
    uint64_t most_filled_bytes = 0;
  };

  explicit TarStream(Options options) : options_(std::move(options)) {}

  // `layer` must outlive the stream. Returns false for a socket, which is left out with a warning.
  bool Add(const std::string& path, Attributes attributes, const StoredLayer& layer,
           ErofsReader::InodeNumber inode);
  // Adds an entry that has no content.
  void Add(const TarHeader& header);
  void Finish();

 private:
  void AddZeros(uint64_t count);
  void PadToBlock();
  void Write(std::string_view bytes);

  const Options options_;
  std::map<std::pair<const StoredLayer*, ErofsReader::InodeNumber>, std::string> first_names_;
  std::string pending_;
  uint64_t size_ = 0;
  ContentReader reader_;
};

}  // namespace dsec
