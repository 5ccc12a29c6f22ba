// The directory store and the programs, on a FUSE filesystem that imitates 3FS's restrictions.
#include <sys/mount.h>

#include <list>

#include "base/cleanup.h"
#include "layerstore/backends/usrbio.h"
#include "tests/layerstore/backends/store_contract.h"
#include "tests/layerstore/backends/usrbio_library.h"
#include "tests/support/errors.h"
#include "tests/support/tar_writer.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using testing::HasSubstr;

class Restricted3fs : public NodeTest {
 protected:
  // Another node's view of the one cluster.
  Path MountClient() {
    const Path mount_point = node_.scratch() / fmt::format("node {}", clients_.size());
    for (const Path& directory : {mount_point, node_.scratch() / "cluster"})
      MakeDirectories(directory);
    clients_.push_back(
        Process::Spawn({here_ / "restricted-fs", node_.scratch() / "cluster", mount_point}));
    mounts_.emplace_back([mount_point] { umount2(mount_point.c_str(), MNT_DETACH); });
    EXPECT_TRUE(Eventually([&] { return IsOn3fs(mount_point / "not/made/yet"); }));
    return mount_point;
  }

  const Path here_ = OwnProgramPath().parent_path();
  std::list<Process> clients_;
  std::list<Cleanup> mounts_;
};

TEST_F(Restricted3fs, TwoNodesKeepTheContractWithAndWithoutUsrbio) {
  const Path one = MountClient();
  const Path two = MountClient();
  EXPECT_FALSE(IsOn3fs(node_.scratch()));
  ExpectContract(*OpenStore(one / "a"), *OpenStore(two / "a"));
  const size_t reads = usrbio_control()->reads;
  EXPECT_GT(reads, 0);
  usrbio_control()->refuse_files = true;
  ExpectContract(*OpenStore(one / "b"), *OpenStore(two / "b"));
  EXPECT_EQ(usrbio_control()->reads, reads);
}

TEST_F(Restricted3fs, ReadsGoThroughANewRingAfterTheClientRestarts) {
  const auto store = OpenStore(MountClient() / "a");
  store->Put("key", "value");
  const ReadOptions part{.range = ByteRange{1, 3}, .patience = std::chrono::hours(1)};
  EXPECT_EQ(store->Get("key", part), "alu");
  EXPECT_EQ(usrbio_control()->names_in_shared_memory, 0);
  for (size_t restarts = 1; restarts <= 3; ++restarts) {
    usrbio_restart_client();
    EXPECT_FAILS(kUnavailable, "client ended", store->Get("key", part));
    EXPECT_EQ(store->Get("key", part), "alu");
    EXPECT_EQ(usrbio_control()->reads, 1 + restarts);
    EXPECT_EQ(usrbio_control()->buffers, 1);
  }
}

TEST_F(Restricted3fs, AnOutageOrAMissingMountIsNeitherFinalNorAMissingObject) {
  const auto store = OpenStore(MountClient() / "a");
  store->Put("folder/key", "value");
  const auto expect_outage = [&](const char* words) {
    EXPECT_FAILS(kUnavailable, words, store->Get("folder/key"));
    EXPECT_FAILS(kUnavailable, words, store->Size("folder/key"));
    EXPECT_FAILS(kUnavailable, words, store->List("folder/"));
    EXPECT_FAILS(kUnavailable, words, store->Create("folder/new", ""));
  };
  WriteFile(node_.scratch() / "cluster/outage", "");
  expect_outage("Remote I/O error");
  remove(node_.scratch() / "cluster/outage");
  EXPECT_EQ(store->Get("folder/key"), "value");
  mounts_.clear();
  expect_outage("not mounted");
}

// The tests above are meaningful only if the imitation enforces these restrictions.
TEST_F(Restricted3fs, TheFilesystemHasTheRestrictions) {
  const Path one = MountClient() / "file";
  const Path two = MountClient() / "file";
  EXPECT_FALSE(exists(two));
  const Fd file = Open(one, O_WRONLY | O_CREAT);
  WriteAll(file.get(), "data", "file");
  fdatasync(file.get());
  EXPECT_EQ(file_size(node_.scratch() / "cluster/file"), 0);
  fsync(file.get());
  EXPECT_NE(
      renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, (one.native() + "2").c_str(), RENAME_NOREPLACE),
      0);
  const Fd reader = Open(one, O_RDONLY);
  const bool hidden = !exists(two);
  EXPECT_EQ(file_size(one), 4);
  unlink((node_.scratch() / "cluster/file").c_str());
  EXPECT_EQ(ReadToEnd(reader.get(), "file"), std::string(4, '\0'));
  EXPECT_TRUE(hidden);
}

TEST_F(Restricted3fs, ANodeSeesALayerThatItHasJustMissed) {
  const std::string one = MountClient() / "store";
  const std::string two = MountClient() / "store";
  for (const std::string text : {"first", "second, and longer"}) {
    node_.Run({"mkdsec-layer", "cat", "base/a", "file", "--store", two});
    node_.MustRun({"mkdsec-layer", "build", "base/a", "-", "--store", one},
                  Tar({TarFile("file", text)}));
    const CommandResult result =
        node_.Run({"mkdsec-layer", "cat", "base/a", "file", "--store", two});
    EXPECT_EQ(result.out, text);
    EXPECT_THAT(result.err,
                testing::MatchesRegex("[^\n]*with pread[^\n]*libhf3fs_api_shared.so[^\n]*\n"));
  }
}

TEST_F(Restricted3fs, TheBenchmarksCheckPassesOnlyWithUsrbio) {
  const Path mount_point = MountClient();
  const std::vector<std::string> check = {"dsec-bench", "check-store", mount_point, "--size", "8M"};
  const CommandResult without = node_.Run(check);
  EXPECT_EQ(without.status, 1);
  EXPECT_THAT(without.out, testing::ContainsRegex("FAILED +reads go through USRBIO"));
  node_.SetVariable("LD_LIBRARY_PATH", here_);
  EXPECT_THAT(node_.MustRun(check),
              testing::AllOf(HasSubstr("USRBIO"), HasSubstr("mount"), Not(HasSubstr("FAILED"))));
  EXPECT_THAT(ListDirectory(mount_point), testing::IsEmpty());
}

}  // namespace
}  // namespace dsec
