// Damages a store's objects and a node's files at random, and checks that no wrong byte is served.
#include <algorithm>
#include <random>

#include "base/cleanup.h"
#include "base/error.h"
#include "benchmarks/suites/soak/soak.h"

namespace dsec {
namespace {

using Outcome = SeededLayer::Outcome;

constexpr size_t kCorruptions = 1000;

Path PickFile(const Path& directory, std::mt19937_64& random) {
  std::vector<Path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file() && entry.file_size() > 0) files.push_back(entry.path());
  }
  if (files.empty()) Fail("there is nothing to damage in {}", directory.native());
  std::ranges::sort(files);
  return files[random() % files.size()];
}

// Flips a bit, writes a stretch of zeros or noise, truncates the file, or removes it.
void Damage(const Path& file, std::mt19937_64& random) {
  std::string bytes = ReadFile(file);
  const size_t at = random() % bytes.size();
  const uint64_t kind = random() % 8;
  if (kind == 0) {
    std::filesystem::remove(file);
    return;
  }
  const char before = bytes[at];
  for (char& byte :
       std::span(bytes).subspan(at, kind < 3 ? std::min<size_t>(4 * kKiB, bytes.size() - at) : 0)) {
    byte = kind == 1 ? '\0' : static_cast<char>(random());
  }
  bytes[at] = static_cast<char>(before ^ (1 << random() % 8));
  if (kind == 3) bytes.resize(at);
  WriteFile(file, bytes);
}

// Mounts the layer with `options`, reads every file, and returns the worst outcome.
Outcome ReadAll(const Node& node, const std::string& environment, const SeededLayer& layer,
                const std::string& options) {
  Mount mounted;
  if (!BestEffort([&] { mounted = node.MountTree(environment, options); })) return Outcome::kError;
  Outcome worst = Outcome::kRight;
  for (size_t file = 0; file < layer.files; ++file)
    worst = std::max(worst, layer.Read(mounted.target(), file));
  return worst;
}

Sample SoakCorruption(Session& session, size_t count) {
  const SeededLayer layer{"base/damaged:1", 1, 12, 90 * kKiB};
  const std::string environment = "env/damaged:1";
  const TrialStore store(session.scratch());
  const TrialStore spare(session.scratch());
  layer.BuildInto(store);
  Measure(store.Command({"mkdsec-layer", "compose", environment, layer.name}));
  Measure(store.Command({"dsec-sync", store.path(), spare.path()}));
  Node node(session, store.path(), Profiles::kUsed);
  const Path places[] = {store.path() / "packs",     store.path() / "layers",
                         store.path() / "manifests", store.path() / "refs",
                         node.root() / "cache",      node.root() / "layers"};
  const std::string with_spare =
      fmt::format(R"(store="{}",store="{}")", store.path().native(), spare.path().native());

  std::mt19937_64 random(1);
  const Clock::time_point start = Clock::now();
  Sample sample{.details = {{"served", 0}, {"unmended", 0}}};
  for (size_t round = 0; round < count; ++round) {
    const Path& place = places[round % std::size(places)];
    const bool in_store = place.parent_path() == store.path();
    const bool has_spare = random() % 2 == 0;
    // Only a cold node reads the store, and only a warm node reads its own files.
    if (!in_store && ReadAll(node, environment, layer, "") != Outcome::kRight)
      Fail("the undamaged layer cannot be read");
    node.Stop();
    if (in_store) RemoveTree(node.root());
    const Path file = PickFile(place, random);
    const Cleanup restore([&, whole = ReadFile(file)] {
      if (in_store) WriteFile(file, whole);
    });
    Damage(file, random);
    node.Start();
    const Outcome outcome = ReadAll(node, environment, layer, has_spare ? with_spare : "");
    StopIfInterrupted();
    ++sample
          .details[outcome == Outcome::kWrong ? "served"
                                              : (outcome == Outcome::kError ? "errors" : "right")];
    if (outcome == Outcome::kError && (has_spare || !in_store)) ++sample.details["unmended"];
  }
  sample.seconds = SecondsSince(start);
  return sample;
}

}  // namespace

void AddCorruptionSoak(Plan& plan, Session& session, size_t divisor) {
  const size_t count = kCorruptions / divisor / (divisor > 1 ? 3 : 1);
  plan.trials.push_back({"corruption",
                         "random",
                         [&session, count] { return SoakCorruption(session, count); },
                         {},
                         true});
  const Words trial = {"corruption/random"};
  plan.figures.push_back(
      {"corruption.served",
       fmt::format("Of {} corruptions of store and node, those that were served", count), trial,
       DetailAtMost("served", 0, Unit::kCount)});
  plan.figures.push_back({"corruption.unmended",
                          "Those that gave an error though a whole copy was within reach", trial,
                          DetailAtMost("unmended", 0, Unit::kCount)});
}

}  // namespace dsec
