// Tests packing a directory as a tar, and reading the tar back.
#include <archive_entry.h>
#include <gtest/gtest.h>

#include "base/archive/archive_input.h"
#include "base/archive/pack_directory.h"
#include "base/files.h"
#include "base/units.h"
#include "tests/support/errors.h"

namespace dsec {
namespace {

using Contents = std::map<std::string, std::string>;

std::string Pack(const Path& directory, const PackOptions& options) {
  std::string tar;
  PackDirectory(directory, options, [&](std::string_view bytes) { tar += bytes; });
  return tar;
}

// Maps each entry's name to its data, or to its link target.
Contents Unpack(std::string_view bytes) {
  ArchiveInput tar([&] { return std::exchange(bytes, {}); }, ArchiveInput::PlainTar,
                   Archive::FailUnlessWarning);
  Contents contents;
  while (archive_entry* entry = tar.NextEntry()) {
    std::string& data = contents[archive_entry_pathname(entry)];
    if (const char* target = archive_entry_symlink(entry)) data = target;
    tar.ReadData([&](std::string_view piece) { data += piece; });
  }
  return contents;
}

TEST(PackDirectory, FollowsOnlyTheLinkThatItIsGiven) {
  const TemporaryDirectory top;
  MakeDirectories(top.path() / "real/d");
  WriteFile(top.path() / "real/d/\xFF", "bytes");
  std::filesystem::create_symlink("d", top.path() / "real/link");
  std::filesystem::create_symlink("real", top.path() / "given");
  Contents expected = {{"d/", ""}, {"d/\xFF", "bytes"}, {"link", "d"}};
  for (const char* name : {"real", "real/", "given"}) {
    EXPECT_EQ(Unpack(Pack(top.path() / name, {})), expected) << name;
  }
  expected["./"] = "";
  EXPECT_EQ(Unpack(Pack(top.path() / "real", {.keep_all_metadata = true})), expected);
}

TEST(PackDirectory, PadsOrRefusesAFileThatShrinks) {
  const TemporaryDirectory top;
  const Path file = top.path() / "f";
  PackOptions options{.filter = [&](archive_entry*) {
    std::filesystem::resize_file(file, 2);
    return true;
  }};
  WriteFile(file, "abcd");
  EXPECT_EQ(Unpack(Pack(top.path(), options))["f"], std::string("ab\0\0", 4));
  WriteFile(file, "abcd");
  options.refuse_shrinking_files = true;
  EXPECT_FAILS(kFailed, "shrank", Pack(top.path(), options));

  options.filter = nullptr;
  std::filesystem::resize_file(file, kMiB);  // A hole at the end is not shrinking.
  EXPECT_EQ(Unpack(Pack(top.path(), options))["f"].size(), kMiB);
}

TEST(Archive, RethrowsTheErrorOfACallback) {
  const TemporaryDirectory top;
  const auto write = [](std::string_view) { Fail(ErrorKind::kUnavailable, "no writing"); };
  EXPECT_FAILS(kUnavailable, "no writing", PackDirectory(top.path(), {}, write));
  const ByteStream read = []() -> std::string_view { Fail(ErrorKind::kUnavailable, "no reading"); };
  EXPECT_FAILS(kUnavailable, "no reading",
               ArchiveInput(read, ArchiveInput::PlainTar, Archive::FailUnlessWarning).NextEntry());
}

}  // namespace
}  // namespace dsec
