// Profiles: what jobs have read of a layer, so that the next start can fetch it ahead. They are
// hints. Whatever comes through one is checked like any other chunk, so a bad one costs only time.
#pragma once

#include <string>
#include <vector>

#include "layerstore/format/pack.h"

namespace dsec {

// Tells commands apart without storing their arguments, which may hold secrets.
uint64_t CommandId(const std::vector<std::string>& command);

// What one command read of one layer, in order.
struct Trace {
  struct File {
    std::string path;
    uint64_t size = 0;
    static void Fields(auto& self, auto& visit) { visit(self.path, self.size); }
  };

  // By path, which carries over to other versions, and by content, which carries over a move.
  struct Read {
    uint32_t file = 0;
    uint64_t offset = 0;  // In the file.
    PackEntry chunk;
    static void Fields(auto& self, auto& visit) { visit(self.file, self.offset, self.chunk); }
  };

  uint64_t command = 0;
  Digest layer;  // The one that it was recorded on.
  // A pack with a copy of the chunk of every read, in this order, so that few requests bring all.
  PackId pack;
  std::vector<File> files;
  std::vector<Read> reads;

  static void Fields(auto& self, auto& visit) {
    visit(self.command, self.layer, self.pack, self.files, self.reads);
  }
};

struct Profile {
  static constexpr ObjectType kType{"pr", "profile"};
  // Every cold start loads all of them.
  static constexpr size_t kMaxTraces = 8;

  std::vector<Trace> traces;  // Newest first.

  // Adds the traces of `older` for commands that this has none for, as far as there is room.
  void FillFrom(Profile older);

  std::string Encode() const;
  static Profile Decode(std::string_view object);
};

// Whether `pack` holds the right chunk for each of the trace's reads.
bool IsPackOf(const Trace& trace, std::string_view pack);

}  // namespace dsec
