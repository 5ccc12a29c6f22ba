// Guesses a job's next reads from the layer's content, when no profile predicts them.
#pragma once

#include <memory>
#include <mutex>

#include "fs/fetch/chunk_index.h"

namespace dsec {

class Layer;

// After a miss, it fetches more of the same file, the files that are related to it, and what the
// loader will need if the file is a program. Safe for concurrent use.
class ReadPredictor {
 public:
  // `layer` owns the predictor.
  explicit ReadPredictor(Layer& layer) : layer_(layer) {}

  // These two return at once. The first fetches the programs that `command` names, before it
  // starts.
  void Prepare(std::vector<std::string> command);
  // `unit` is how many decompressed bytes are worth fetching to avoid one miss.
  void OnMiss(const Chunk& missed, uint64_t unit);
  // Frees the memory that guessing takes, if there has been no miss for a while.
  void ForgetIfIdle();

 private:
  class Guesser;
  std::shared_ptr<Guesser> CurrentGuesser();

  Layer& layer_;
  std::mutex mutex_;  // Guards the two below.
  std::shared_ptr<Guesser> guesser_;
  Clock::time_point last_use_;
};

}  // namespace dsec
