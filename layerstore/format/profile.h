// Profiles record what jobs have read from a layer, so that the next start can prefetch it. They
// are only hints: prefetched chunks are verified like any others, so a bad profile costs only time.
#pragma once

#include <string>
#include <vector>

#include "layerstore/format/pack.h"

namespace dsec {

// A hash that identifies a command without storing its arguments, which may hold secrets.
uint64_t CommandId(const std::vector<std::string>& command);

// What one command read of one layer, in order.
struct Trace {
  struct File {
    std::string path;
    uint64_t size = 0;
    static void Fields(auto& self, auto& visit) { visit(self.path, self.size); }
  };

  // A read is recorded both by path, which still matches in other versions of the layer, and by
  // chunk digest, which still matches after a file has moved.
  struct Read {
    uint32_t file = 0;
    uint64_t offset = 0;  // In the file.
    PackEntry chunk;
    static void Fields(auto& self, auto& visit) { visit(self.file, self.offset, self.chunk); }
  };

  uint64_t command = 0;
  Digest layer;  // The layer that the trace was recorded on.
  // A pack that holds a copy of each chunk in the order of `reads`, so that a few requests fetch
  // them all.
  PackId pack;
  std::vector<File> files;
  std::vector<Read> reads;

  static void Fields(auto& self, auto& visit) {
    visit(self.command, self.layer, self.pack, self.files, self.reads);
  }
};

struct Profile {
  static constexpr ObjectType kType{"pr", "profile"};
  // The number is limited because every cold start loads all the traces.
  static constexpr size_t kMaxTraces = 8;

  std::vector<Trace> traces;  // Newest first.

  // Adds the traces of `older` for commands that this profile lacks, up to kMaxTraces.
  void FillFrom(Profile older);

  std::string Encode() const;
  static Profile Decode(std::string_view object);
};

// Whether `pack` holds the right chunk for each of the trace's reads.
bool IsPackOf(const Trace& trace, std::string_view pack);

}  // namespace dsec
