#include "fs/layer/read_predictor.h"

#include <deque>
#include <set>

#include "base/text.h"
#include "fs/layer/layer.h"
#include "fs/readahead/elf_loading.h"
#include "fs/readahead/read_around.h"
#include "fs/readahead/related_files.h"

namespace dsec {
namespace {

constexpr Duration kIdleBeforeForgetting = std::chrono::seconds(10);
constexpr uint64_t kLargestGuess = 32 * kMiB;
constexpr size_t kMaxQueuedMisses = 256;
constexpr size_t kMaxProgramsOfCommand = 4;
constexpr size_t kMostOfArgument = 4 * kKiB;
constexpr const char* kReadByEveryCommand[] = {"etc/passwd", "etc/group", "etc/ld.so.cache"};
// Each program or library that is being examined takes a thread.
constexpr size_t kMaxExaminers = 16;

bool MayBeElf(const FileMap::File& file) {
  return file.is_program || file.name.find(".so") != std::string_view::npos;
}

// Libraries that share a directory have little in common, but a package's native modules do.
bool IsSharedLibrary(const FileMap::File& file) {
  return file.name.starts_with("lib") && file.name.find(".so") != std::string_view::npos;
}

}  // namespace

class ReadPredictor::Guesser : public std::enable_shared_from_this<Guesser> {
 public:
  explicit Guesser(Layer& layer) : layer_(layer) {}

  void Prepare(std::vector<std::string> command) {
    InTurn([this, command = std::move(command)] {
      const uint64_t unit = layer_.RoundTripBytes();
      const std::vector<const FileMap::File*> programs = ProgramsIn(command);
      for (const FileMap::File* program : programs) Guess(*program, 0, unit);
      if (programs.empty()) return;
      std::vector<ByteRange> ranges;
      for (const char* path : kReadByEveryCommand) {
        const auto inode = layer_.files().image().FindPath(path);
        if (inode) AddRanges({.inode = *inode}, {0, unit}, ranges);
      }
      layer_.FetchAhead(ranges, Urgency::kReadAhead);
    });
  }

  void OnMiss(uint64_t device_offset, uint64_t unit) {
    InTurn([this, device_offset, unit] {
      if (const auto [file, offset] = map_->At(device_offset); file != nullptr)
        Guess(*file, offset, unit);
    });
  }

 private:
  void InBackground(std::function<void()> task) {
    layer_.context().background.Run([self = shared_from_this(), layer = layer_.shared_from_this(),
                                     task = std::move(task)] { task(); });
  }

  // Runs tasks in the background, one at a time, once the map has been made.
  void InTurn(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    if (tasks_.size() < kMaxQueuedMisses) tasks_.push_back(std::move(task));
    if (!std::exchange(working_, true)) InBackground([this] { Work(); });
  }

  void Work() {
    BestEffort([this] {
      layer_.Load();
      if (!related_) related_.emplace(map_.emplace(layer_.files().image()));
    });
    std::unique_lock lock(mutex_);
    for (; !tasks_.empty(); lock.lock()) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      if (related_) BestEffort(task);
    }
    working_ = false;
  }

  // Any word may name a program, as in `env A=1 python3` or `sh -c "make && pytest"`.
  std::vector<const FileMap::File*> ProgramsIn(const std::vector<std::string>& command) const {
    std::vector<const FileMap::File*> programs;
    for (const std::string& argument : command) {
      for (const std::string_view word :
           Split(std::string_view(argument).substr(0, kMostOfArgument), ' ')) {
        const FileMap::File* program =
            map_->RunnableNamed(std::string(word.substr(word.rfind('/') + 1)), 0);
        if (program != nullptr && programs.size() < kMaxProgramsOfCommand)
          programs.push_back(program);
      }
    }
    return programs;
  }

  void Guess(const FileMap::File& file, uint64_t offset, uint64_t unit) {
    const bool is_first = !around_.contains(&file);
    std::vector<ByteRange> ranges;
    AddRanges(file, around_[&file].OnMiss(offset, file.size, unit, limit()), ranges);
    std::vector<const FileMap::File*> related;
    if (is_first && !IsSharedLibrary(file)) related = related_->OnMiss(file, unit, limit());
    for (const FileMap::File* other : related) AddRanges(*other, {0, other->size}, ranges);
    layer_.FetchAhead(ranges, Urgency::kReadAhead);
    if (!is_first) return;

    if (MayBeElf(file)) Examine(file, unit);
    for (const FileMap::File* other : related) {
      if (other->name.ends_with(".so") && !IsSharedLibrary(*other)) Examine(*other, unit);
    }
    if (!MayBeElf(file)) LookForLenders(file);
  }

  void LookForLenders(const FileMap::File& file) const {
    if (file.size >= Lenders::kSmallestFile && layer_.prefetcher() != nullptr)
      layer_.prefetcher()->OnUnknownFile({map_->PathOf(file), file.size});
  }

  void AddRanges(const FileMap::File& file, const ByteRange& part,
                 std::vector<ByteRange>& ranges) const {
    for (const ErofsReader::Extent& extent : map_->ExtentsIn(file, part))
      ranges.push_back({extent.device_offset, extent.size});
  }

  // In a small cache, too large a guess would be evicted before its use, and would also evict
  // chunks that are in use.
  uint64_t limit() const {
    return std::min(kLargestGuess, layer_.context().cache.disk().usable() / 4);
  }

  // The loader reads one library after another, and waits for the store several times in each. We
  // read them all at once.
  void Examine(const FileMap::File& file, uint64_t unit) {
    const std::scoped_lock lock(mutex_);
    if (!examined_.insert(&file).second) return;
    unexamined_.push_back(&file);
    if (examiners_ == kMaxExaminers) return;
    ++examiners_;
    InBackground([this, unit] {
      std::unique_lock relock(mutex_);
      for (; !unexamined_.empty(); relock.lock()) {
        const FileMap::File& next = *unexamined_.front();
        unexamined_.pop_front();
        relock.unlock();
        BestEffort([&] { FetchForLoader(next, unit); });
      }
      --examiners_;
    });
  }

  void FetchForLoader(const FileMap::File& file, uint64_t unit) {
    LookForLenders(file);
    const auto expect = [&](const ByteRange& part) {
      std::vector<ByteRange> ranges;
      AddRanges(file, {part.offset, std::min(part.size, limit())}, ranges);
      layer_.FetchAhead(ranges, Urgency::kReadAhead);
    };
    const auto read = [&](const ByteRange& part) {
      std::string bytes(part.size, '\0');
      for (const ErofsReader::Extent& extent : map_->ExtentsIn(file, part))
        bytes.replace(extent.file_offset - part.offset, extent.size,
                      layer_.AwaitBytes({extent.device_offset, extent.size}));
      return bytes;
    };
    // The loader's tables are near the start, and the data that it relocates is near the end.
    const uint64_t each_end = std::min(file.size, unit / 2);
    expect({0, each_end});
    expect({file.size - each_end, each_end});
    for (std::string& name : PredictLoading({file.size, read, expect})) {
      if (const FileMap::File* library = map_->RunnableNamed(std::move(name), file.directory))
        Examine(*library, unit);
    }
  }

  Layer& layer_;
  // Only the thread in Work() changes these three.
  std::optional<FileMap> map_;
  std::optional<RelatedFiles> related_;
  std::map<const FileMap::File*, ReadAround> around_;

  std::mutex mutex_;  // Guards all below.
  std::deque<std::function<void()>> tasks_;
  bool working_ = false;
  std::set<const FileMap::File*> examined_;
  std::deque<const FileMap::File*> unexamined_;
  size_t examiners_ = 0;
};

std::shared_ptr<ReadPredictor::Guesser> ReadPredictor::CurrentGuesser() {
  const std::scoped_lock lock(mutex_);
  last_use_ = Clock::now();
  if (!guesser_) guesser_ = std::make_shared<Guesser>(layer_);
  return guesser_;
}

void ReadPredictor::Prepare(std::vector<std::string> command) {
  CurrentGuesser()->Prepare(std::move(command));
}

void ReadPredictor::OnMiss(const Chunk& missed, uint64_t unit) {
  CurrentGuesser()->OnMiss(missed.offset, unit);
}

void ReadPredictor::ForgetIfIdle() {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() - last_use_ > kIdleBeforeForgetting) guesser_.reset();
}

}  // namespace dsec
