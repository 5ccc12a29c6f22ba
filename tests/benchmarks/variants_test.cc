#include "benchmarks/harness/variants.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <functional>

#include "base/files.h"
#include "benchmarks/baselines/archives.h"

namespace dsec {
namespace {

constexpr size_t kFiles = 300;

std::string NameOf(size_t file) { return fmt::format("{}.h", file); }
std::string ContentOf(size_t file) { return fmt::format("{:>101}", file); }

class VariantsTest : public testing::Test {
 protected:
  // Returns the unpacked tree of the variant that `write` makes of a tar of equal-sized files.
  Path Derive(const std::function<void(const Path& tar, int fd)>& write) const {
    const Path& home = directory_.path();
    for (const char* name : {"source", "variant"}) MakeDirectories(home / name);
    for (size_t i = 0; i < kFiles; ++i) WriteFile(home / "source" / NameOf(i), ContentOf(i));
    MakeTar(home / "source", home / "source.tar");
    write(home / "source.tar", Open(home / "variant.tar", O_WRONLY | O_CREAT).get());
    Unpack(home / "variant.tar", home / "variant");
    return home / "variant";
  }

  TemporaryDirectory directory_;
};

TEST_F(VariantsTest, TheNextVersionReplacesAHundredth) {
  const Path tree = Derive([](const Path& tar, int fd) { WriteVersion(tar, 1, {}, fd); });
  size_t replaced = 0;
  for (size_t i = 0; i < kFiles; ++i) replaced += ReadFile(tree / NameOf(i)) != ContentOf(i);
  EXPECT_EQ(replaced, kFiles / 100);
}

TEST_F(VariantsTest, NeededFilesOnlyGrow) {
  std::set<std::string> needed;
  for (size_t i = 0; i < kFiles; ++i) needed.insert("/" + NameOf(i));
  const Path tree = Derive([&](const Path& tar, int fd) { WriteVersion(tar, 1, needed, fd); });
  size_t grown = 0;
  for (size_t i = 0; i < kFiles; ++i) grown += ReadFile(tree / NameOf(i)) == ContentOf(i) + "\n";
  EXPECT_EQ(grown, kFiles / 100);
}

TEST_F(VariantsTest, TenfoldSharesNoContent) {
  const Path tree = Derive(WriteTenfold);
  std::set<std::string> contents;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(tree)) {
    if (entry.is_regular_file()) contents.insert(ReadFile(entry));
  }
  EXPECT_EQ(contents.size(), 10 * kFiles);
  EXPECT_EQ(ReadFile(tree / NameOf(7)), ContentOf(7));
}

}  // namespace
}  // namespace dsec
