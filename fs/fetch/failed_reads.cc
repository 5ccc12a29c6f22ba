#include "fs/fetch/failed_reads.h"

#include "base/files.h"
#include "base/process.h"
#include "base/units.h"
#include "fs/fetch/blocked_readers.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// A server checks every few seconds, but records are kept much longer in case the server is
// stopped.
constexpr Duration kKeptFor = std::chrono::hours(24);

struct LayersFailures {
  static constexpr ObjectType kType{"fs", "note of failed reads"};
  std::map<uint64_t, int64_t> unix_milliseconds;  // Keyed by pid namespace.
  std::string last_reason;
  static void Fields(auto& self, auto& visit) { visit(self.unix_milliseconds, self.last_reason); }
};

LayersFailures ReadFailures(const Path& file) {
  const std::optional<std::string> note = ReadFileIfExists(file);
  return note ? DecodeSealed<LayersFailures>(*note) : LayersFailures();
}

Path NoteOf(const Path& directory, const LayerRef& layer) {
  return directory / (layer.digest()->Hex() + ".readers");
}

}  // namespace

void FailedReads::Note(const LayerRef& layer, const Error& error, pid_t asker,
                       std::function<void()> tell_reader) {
  if (directory_.empty()) return tell_reader();
  const std::scoped_lock lock(mutex_);
  waiting_.push_back({layer, error.what(), asker, std::move(tell_reader)});
  if (waiting_.size() == 1) writer_.Run([this] { NoteAllThatWait(); });
}

// Many reads fail together in an outage, so one scan of the machine's threads is shared between
// them.
void FailedReads::NoteAllThatWait() {
  std::unique_lock lock(mutex_);
  const std::vector<Failure> failures = std::exchange(waiting_, {});
  lock.unlock();
  std::set<uint64_t> readers;
  BestEffort([&] { readers = FindBlockedNamespaces(); });
  readers.insert(kAnyReader);
  std::map<Digest, std::pair<const Failure*, std::set<uint64_t>>> by_layer;
  for (const Failure& failure : failures) {
    auto& layers_readers =
        by_layer.try_emplace(*failure.layer.digest(), &failure, readers).first->second.second;
    if (failure.asker != 0) layers_readers.insert(PidNamespaceOf(std::to_string(failure.asker)));
  }
  for (const auto& entry : by_layer)
    BestEffort([&] { Write(*entry.second.first, entry.second.second); });
  for (const Failure& failure : failures) failure.tell_reader();
}

void FailedReads::Write(const Failure& failure, const std::set<uint64_t>& readers) const {
  const Path file = NoteOf(directory_, failure.layer);
  const int64_t now = UnixMilliseconds();
  LayersFailures note = ReadFailures(file);
  std::erase_if(note.unix_milliseconds,
                [&](const auto& entry) { return entry.second < now - kKeptFor.count(); });
  for (const uint64_t reader : readers) note.unix_milliseconds[reader] = now;
  note.last_reason = failure.reason;
  MakeDirectories(directory_);
  ReplaceFile(file, EncodeSealed(note));
}

std::optional<std::string> FailedReads::Find(const std::vector<LayerRef>& layers,
                                             uint64_t pid_namespace,
                                             int64_t since_unix_milliseconds) const {
  for (const LayerRef& layer : layers) {
    const LayersFailures note = ReadFailures(NoteOf(directory_, layer));
    const auto last = note.unix_milliseconds.find(pid_namespace);
    if (last != note.unix_milliseconds.end() && last->second >= since_unix_milliseconds)
      return fmt::format("a read of {} failed: {}", layer.Label(), note.last_reason);
  }
  return std::nullopt;
}

}  // namespace dsec
