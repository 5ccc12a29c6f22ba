// The USRBIO reader, against a stand-in for 3FS's library. No test uses a real cluster.
#include "layerstore/backends/usrbio.h"

#include "base/files.h"
#include "base/thread_pool.h"
#include "tests/layerstore/backends/usrbio_library.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"

namespace dsec {
namespace {

class Usrbio : public testing::Test {
 protected:
  Usrbio() { WriteFile(directory_.path() / "file", content_); }

  std::optional<std::string> Read(ByteRange range, ReadOptions options = {}) {
    std::string bytes;
    options.range = range;
    const bool taken = reader_.Read(Open(directory_.path() / "file", O_RDONLY), "file", options,
                                    [&](std::string_view piece) { bytes += piece; });
    return taken ? std::optional(bytes) : std::nullopt;
  }

  const std::string content_ = RandomBytes(1, 9 * kMiB);
  const TemporaryDirectory directory_;
  UsrbioControl& control_ = *usrbio_control();
  UsrbioReader reader_{directory_.path() / "not/made/yet"};
};

TEST_F(Usrbio, ManyReadersShareTheRingInBatches) {
  ParallelFor(48, 24, [&](size_t i) {
    const ByteRange range{i * 70'001, 1 + i * 120'007};
    EXPECT_TRUE(Read(range) == content_.substr(range.offset, range.size)) << i;
  });
  EXPECT_GT(control_.largest_batch, 4);
}

TEST_F(Usrbio, FailuresSayWhatToDo) {
  EXPECT_FAILS(kDamaged, "cut short", Read({content_.size() - 1, 2 * kMiB}));
  control_.error = EIO;
  EXPECT_FAILS(kUnavailable, "Input/output error", Read({0, 4 * kMiB}));
  control_.refuse_files = true;
  EXPECT_EQ(Read({0, 1}), std::nullopt);
}

TEST_F(Usrbio, AReaderThatGivesUpLeavesItsBufferAndFileToTheRead) {
  control_.stalled = true;
  for (int i = 0; i < 12; ++i)
    EXPECT_FAILS(kUnavailable, "does not answer", Read({0, 8 * kMiB}, {.patience = Duration(20)}));
  control_.stalled = false;
  EXPECT_TRUE(Read({0, content_.size()}) == content_);
  // The reader is now destroyed with reads pending.
  control_.stalled = true;
  EXPECT_FAILS(kUnavailable, "does not answer", Read({0, 1}, {.patience = Duration(200)}));
}

}  // namespace
}  // namespace dsec
