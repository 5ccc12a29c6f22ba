// Kills the daemon's worker process again and again while readers check every byte.
#include <random>
#include <thread>

#include "base/cleanup.h"
#include "base/error.h"
#include "benchmarks/suites/soak/soak.h"

namespace dsec {
namespace {

constexpr size_t kKills = 100;
constexpr size_t kReaders = 16;
constexpr Duration kRecoveryTimeout = std::chrono::seconds(60);

struct Reader {
  std::atomic<uint64_t> reads = 0;
  double errors = 0;
  double wrong = 0;
  double longest = 0;

  void Run(const std::stop_token& stop, const SeededLayer& layer, const Path& mounted,
           size_t number) {
    std::mt19937_64 random(number);
    while (!stop.stop_requested()) {
      const Clock::time_point start = Clock::now();
      const SeededLayer::Outcome outcome = layer.Read(mounted, random() % layer.files);
      longest = std::max(longest, SecondsSince(start));
      errors += outcome == SeededLayer::Outcome::kError ? 1 : 0;
      wrong += outcome == SeededLayer::Outcome::kWrong ? 1 : 0;
      ++reads;
    }
  }
};

// Waits until every reader has made progress, so that each kill hits a worker that serves them all.
void AwaitProgress(const std::vector<Reader>& readers) {
  std::vector<uint64_t> before;
  before.reserve(readers.size());
  for (const Reader& reader : readers) before.push_back(reader.reads);
  const Clock::time_point deadline = Clock::now() + kRecoveryTimeout;
  for (size_t i = 0; i < readers.size(); ++i) {
    for (; readers[i].reads < before[i] + 2; std::this_thread::sleep_for(Duration(1))) {
      StopIfInterrupted();
      if (Clock::now() > deadline) Fail("a reader hangs");
    }
  }
}

Sample SoakKills(Session& session, size_t kills, const std::string& driver) {
  const TrialStore store(session.scratch());
  // The layer is four times the size of the cache, so that reads keep waiting for the store too.
  // Its files end in the middle of a block, as real files do.
  const SeededLayer layer{"base/killed:1", 1, 512, 250'001};
  layer.BuildInto(store);
  const std::string key = RandomHex(4);
  session.Publish(key, store.path());
  Node node(session, session.Url(ParseShape("near"), key), Profiles::kIgnored,
            {{"DSEC_CACHE_SIZE", "32M"}, {"DSEC_DRIVER", driver}});
  const Mount mounted = node.MountTree(layer.name);
  const Clock::time_point start = Clock::now();
  std::vector<Reader> readers(kReaders);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kReaders);
    for (size_t i = 0; i < kReaders; ++i) {
      threads.emplace_back([&, i](const std::stop_token& stop) {
        readers[i].Run(stop, layer, mounted.target(), i);
      });
    }
    // On failure, kill the daemon, because nothing else would release a reader that hangs.
    Cleanup free_readers([&] { node.Kill(); });
    for (size_t kill = 0; kill < kills; ++kill) {
      AwaitProgress(readers);
      node.KillWorker();
    }
    AwaitProgress(readers);
    free_readers.Cancel();
  }
  Sample sample{.seconds = SecondsSince(start), .details = {{"kills", static_cast<double>(kills)}}};
  for (const Reader& reader : readers) {
    sample.details["reads"] += static_cast<double>(reader.reads);
    sample.details["errors"] += reader.errors;
    sample.details["wrong"] += reader.wrong;
    sample.details["pause"] = std::max(sample.details["pause"], reader.longest);
  }
  return sample;
}

}  // namespace

void AddKillSoak(Plan& plan, Session& session, size_t divisor) {
  const size_t kills = kKills / divisor;
  for (const std::string driver : {"auto", "fuse"}) {
    plan.trials.push_back({"kills",
                           driver,
                           [&session, kills, driver] { return SoakKills(session, kills, driver); },
                           {},
                           true});
    const Words trial = {"kills/" + driver};
    const std::string name = "kills." + driver;
    plan.figures.push_back({name + ".errors",
                            fmt::format("Reads that failed, over {} kills under 16 readers", kills),
                            trial, DetailAtMost("errors", 0, Unit::kCount)});
    plan.figures.push_back({name + ".wrong", "Reads with a wrong byte", trial,
                            DetailAtMost("wrong", 0, Unit::kCount)});
    plan.figures.push_back({name + ".pause", "The longest read of a 250 kB file", trial,
                            DetailAtMost("pause", 1, Unit::kSeconds)});
  }
}

}  // namespace dsec
