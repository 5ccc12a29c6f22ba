// Profiles record what jobs have read from a layer, so that the next start can prefetch it. They
// are only hints: prefetched chunks are verified like any others, so a bad profile costs only time.
#pragma once

#include <string>
#include <vector>

#include <optional>
#include "layerstore/format/pack.h"

namespace dsec {

// A hash that identifies a command without storing its arguments, which may hold secrets.
uint64_t CommandId(const std::vector<std::string>& command);

// What one command read of one layer, in order.
struct Trace {
  static constexpr size_t kMaxReads = 1 << 18;
  static constexpr size_t kLeadingDigests = 1024;

  struct File {
    std::string path;
    uint64_t size = 0;
    bool operator==(const File&) const = default;
    static void Fields(auto& self, auto& visit) { visit(self.path, self.size); }
  };

  // A read is recorded both by path, which still matches in other versions of the layer, and by
  // chunk digest, which still matches after a file has moved.
  struct Read {
    uint32_t file = 0;
    uint64_t offset = 0;  // In the file.
    // Unless the trace has a pack, the stored size is 0, and only the first reads have a digest.
    PackEntry chunk;
    std::optional<uint64_t> index;  // In the chunk list of the trace's layer.
    bool operator==(const Read&) const = default;
    static void Fields(auto& self, auto& visit) {
      visit(self.file, self.offset, self.chunk, self.index);
    }
  };

  uint64_t command = 0;  // CommandId(), or a random number if the command was not known.
  Digest layer;          // The layer that the trace was recorded on.
  // For a much-used layer, a pack that holds a copy of each chunk in the order of `reads`, so that
  // a few requests fetch them all. Otherwise it is zero.
  PackId pack;
  std::vector<File> files;
  std::vector<Read> reads;
  // Set if a user asked for this recording. Nodes never replace such a trace by themselves.
  bool requested = false;

  bool has_pack() const { return pack != PackId{}; }
  // Makes the trace only an order of reads. Digests do not compress, so it keeps just the first
  // `digests` of them, with which a node can start to fetch before it has the chunk list.
  void DropPack(size_t digests = kLeadingDigests);
  bool operator==(const Trace&) const = default;

  static void Fields(auto& self, auto& visit) {
    visit(self.command, self.layer, self.pack, self.files, self.reads, self.requested);
  }
};

struct Profile {
  static constexpr ObjectType kType{"pr", "profile", 2};
  // The number is limited because every cold start loads all the traces.
  static constexpr size_t kMaxTraces = 8;

  std::vector<Trace> traces;  // Newest first.
  int64_t learned = 0;        // When a node last added a trace by itself, in Unix seconds.

  // Puts `trace` first, in place of any of the same command. If there is no room, the oldest trace
  // that nobody requested goes, or else the oldest. Returns false if requested traces leave no
  // place for it.
  bool Add(Trace trace);
  // Adds the traces of `older` for commands that this profile lacks, up to kMaxTraces.
  void FillFrom(Profile older);

  std::string Encode() const;
  static Profile Decode(std::string_view object);
};

// The layers whose profiles read one large file, which is known by its path and size. A layer that
// has no profile finds its lenders through the large files that its job opens.
struct Lenders {
  static constexpr ObjectType kType{"ld", "list of lenders"};
  static constexpr size_t kMaxEntries = 8;
  // Smaller files say little about what kind of job is running.
  static constexpr uint64_t kSmallestFile = 1 << 20;

  struct Entry {
    Digest layer;
    uint64_t command = 0;
    bool operator==(const Entry&) const = default;
    static void Fields(auto& self, auto& visit) { visit(self.layer, self.command); }
  };
  std::vector<Entry> entries;  // Newest first.
  static void Fields(auto& self, auto& visit) { visit(self.entries); }
};

// Whether `pack` holds the right chunk for each of the trace's reads.
bool IsPackOf(const Trace& trace, std::string_view pack);

}  // namespace dsec
