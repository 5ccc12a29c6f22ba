// Layers as the files that a VM is given, on real FUSE and real EROFS.
#include "fs/client/layer_devices.h"

#include <sys/mman.h>
#include <unistd.h>

#include <future>

#include "fs/client/node_client.h"
#include "tests/fs/mount_fixture.h"
#include "tests/fs/stored_files.h"
#include "tests/support/tree_snapshot.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;
using testing::UnorderedElementsAre;

constexpr size_t kPage = 4 * kKiB;

Path FileOf(const LayerDevices& devices, size_t layer = 0) {
  return fmt::format("/proc/{}/fd/{}", getpid(), devices.layers.at(layer).file.get());
}

// Asks the kernel, and reads nothing.
uint64_t CachedBytes(const Path& file) {
  const MappedFile mapping(file);
  std::vector<unsigned char> pages(mapping.bytes().size() / kPage);
  Check(mincore(const_cast<char*>(mapping.bytes().data()), mapping.bytes().size(), pages.data()),
        "mincore");
  return std::ranges::count(pages, 1) * kPage;
}

class LayerDevicesTest : public MountTest {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    Build("base/b:1", files_);
  }

  LayerDevices Acquire(const std::string& environment = "base/b:1", MountOptions options = {}) {
    node_.MustRun({"dsecfsd", "start"});
    options.root = node_.root();
    if (options.stores.empty()) options.stores = {node_.store()};
    options.environment = environment;
    options.user = "a VM";
    return AcquireLayerDevices(options);
  }

  template <typename Request>
  typename Request::Reply Call(const Request& request) {
    return NodeClient::Connect(NodeRoot(node_.root())).Call(request);
  }

  Mount Attach(const Fd& file) {
    const Path place = MakeTree({{"file", ""}}) / "file";
    AttachMount(file.get(), place);
    return Mount(place);
  }

  // As a guest does: one block device, and no options.
  Mount MountAsGuest(const Path& file) {
    Mount guest(MakeTree());
    node_.MustRun({"mount", "-t", "erofs", "-o", "ro,loop", file, guest.target()});
    return guest;
  }

  const Files files_ = RandomFiles(1, 40, 200 * kKiB + 1);
};

TEST_F(LayerDevicesTest, EachLayerIsAWholeImageThatTheKernelAndFsckAccept) {
  const Path source = node_.scratch() / "source";
  MakeRandomTree(source, 1, {});
  node_.MustRun({"mkdsec-layer", "build", "toolkit/t:1", source});
  const LayerDevices devices = Acquire("base/b:1,toolkit/t:1");
  ASSERT_EQ(devices.layers.size(), 2U);
  ASSERT_FALSE(devices.directories.empty());
  const Mount base = Attach(devices.layers[0].file);
  const Mount toolkit = Attach(devices.layers[1].file);
  for (const Path& file : {base.target(), toolkit.target()}) {
    const CommandResult checked = node_.Run({"fsck.erofs", "--extract", file});
    EXPECT_EQ(checked.status, 0);
    EXPECT_EQ(checked.err, "");
  }
  EXPECT_TRUE(Holds(MountAsGuest(base.target()).target(), files_));
  EXPECT_EQ(Difference(SnapshotTree(source), SnapshotTree(MountAsGuest(toolkit.target()).target())),
            "");
}

// DAX maps whole blocks of the device, and is silently off for a file with an inline tail.
TEST_F(LayerDevicesTest, EvenFilesThatMkfsErofsInlinedStartOnABlockOfTheirOwn) {
  const Files small = RandomFiles(2, 5, 100);
  const Path image = node_.scratch() / "image.erofs";
  node_.MustRun({"mkfs.erofs", image, MakeTree(small)});
  node_.MustRun({"mkdsec-layer", "build", "base/small:1", image});
  const LayerDevices devices = Acquire("base/small:1");
  const MappedFile flat(FileOf(devices));
  for (const auto& [name, bytes] : small) {
    EXPECT_EQ(flat.bytes().find(bytes + std::string(kPage - bytes.size(), 0)) % kPage, 0U) << name;
  }
}

TEST_F(LayerDevicesTest, AFileIsFilledWithZerosUpToAPowerOfTwo) {
  std::string large;
  for (const std::string part = RandomBytes(1, kMiB); large.size() < 64 * kMiB;) large += part;
  Build("toolkit/large:1", {{"large", large}});
  const LayerDevices devices = Acquire("base/b:1,toolkit/large:1");
  EXPECT_EQ(devices.layers.at(0).bytes, 64 * kMiB);
  EXPECT_EQ(devices.layers.at(1).bytes, 128 * kMiB);
  const MappedFile flat(FileOf(devices, 1));
  ASSERT_EQ(flat.bytes().size(), 128 * kMiB);
  EXPECT_TRUE(flat.bytes().substr(kPage, large.size()) == large);
  EXPECT_EQ(flat.bytes().find_first_not_of('\0', kPage + large.size()), std::string::npos);
}

TEST_F(LayerDevicesTest, AnyUserReadsAFileThatIsHandedOverAndNothingElse) {
  const LayerDevices devices = Acquire();
  const Mount anchor(MakeTree());
  AttachMount(devices.anchor.get(), anchor.target());
  const Path file = anchor.target() / "0";
  WriteFile(file, "");
  AttachMount(devices.layers[0].file.get(), file);
  const auto as_nobody_in = [&](const Path& directory, Words command) {
    command = AsNobody(command);
    command.insert(command.begin(), {"env", "-C", directory});
    return node_.Run(command);
  };
  EXPECT_EQ(as_nobody_in(anchor.target(), {"fsck.erofs", "--extract", "0"}).status, 0);
  EXPECT_EQ(open(file.c_str(), O_RDWR | O_CLOEXEC), -1);
  EXPECT_EQ(errno, EROFS);

  const NodeRoot root(node_.root());
  const Path name = Path(OfEachLayer("path").at(0)).filename();
  EXPECT_THAT(as_nobody_in(root.devices(), {"stat", name}).err, HasSubstr("Permission denied"));
  EXPECT_THAT(as_nobody_in(root.run(), {"ls"}).err, HasSubstr("Permission denied"));
}

TEST_F(LayerDevicesTest, AllUsersOfALayerShareOnePageCacheWhichLingers) {
  // The kernel may drop a cached page at any time, so one round without a read is proof enough.
  EXPECT_TRUE(Eventually([this] {
    std::optional first = Acquire("base/b:1", {.linger = std::chrono::hours(1)});
    const std::string bytes = ReadFile(FileOf(*first));
    const uint64_t reads = Status("reads");
    const std::string lease = std::exchange(first, std::nullopt)->lease;
    Call(protocol::AwaitRelease{lease});
    EXPECT_TRUE(Eventually([this] { return OfEachLayer("users").at(0) == "0"; }));

    const LayerDevices second = Acquire();
    const LayerDevices third = Acquire();
    EXPECT_TRUE(MappedFile(FileOf(second)).bytes() == bytes);
    EXPECT_TRUE(MappedFile(FileOf(third)).bytes() == bytes);
    EXPECT_THAT(OfEachLayer("users"), ElementsAre("2"));
    return Status("reads") == reads;
  }));
}

TEST_F(LayerDevicesTest, AMountOfTheSameLayerSharesItsChunks) {
  const LayerDevices devices = Acquire();
  EXPECT_TRUE(Holds(MountNew("base/b:1"), files_));
  EXPECT_THAT(OfEachLayer("driver"), UnorderedElementsAre("flat", testing::Ne("flat")));
  // The node's total also has the profile, which it reads on a timer.
  const Words fetched = OfEachLayer("fetched_bytes");
  EXPECT_GE(std::stoull(fetched.at(0)), 40 * 200 * kKiB);
  EXPECT_TRUE(Holds(MountAsGuest(Attach(devices.layers[0].file).target()).target(), files_));
  EXPECT_EQ(OfEachLayer("fetched_bytes"), fetched);
}

TEST_F(LayerDevicesTest, TheLeaseLastsThroughRestartsUntilTheAnchorIsGone) {
  std::optional devices = Acquire();
  const std::string lease = devices->lease;
  std::optional<Mount> anchor(MakeTree());
  AttachMount(devices->anchor.get(), anchor->target());
  const Mount file = Attach(devices->layers[0].file);
  devices.reset();

  node_.MustRun({"dsecfsd", "restart"});
  KillAndAwait(Status("pid"));
  EXPECT_TRUE(Holds(MountAsGuest(file.target()).target(), files_));
  EXPECT_TRUE(Call(protocol::CheckReads{lease}).has_lease);
  EXPECT_TRUE(Refuses(node_.Run({"dsecfsd", "stop"}), 1, {"a VM (base/b:1)"}));

  anchor.reset();
  EXPECT_TRUE(Eventually([this] { return OfEachLayer("users").empty(); }));
  EXPECT_THAT(ListDirectory(NodeRoot(node_.root()).mounts()), IsEmpty());
  EXPECT_FALSE(Call(protocol::CheckReads{lease}).has_lease);
}

TEST_F(LayerDevicesTest, AMappingOnlyPausesWhenTheWorkerIsKilled) {
  const std::string expected = ReadFile(FileOf(Acquire()));
  MakeCold();
  Serve(Duration(20));
  const LayerDevices devices = Acquire("base/b:1", {.stores = {StoreUrl()}});
  const MappedFile flat(FileOf(devices));
  for (size_t part = 0; part < 4; ++part) {
    // Backwards, so that no read-ahead helps.
    auto same = std::async(std::launch::async, [&] {
      for (size_t at = (part + 1) * 2 * kMiB; at > part * 2 * kMiB; at -= kPage) {
        if (flat.bytes().compare(at - kPage, kPage, expected, at - kPage, kPage) != 0) return false;
      }
      return true;
    });
    KillAndAwait(Status("pid"));
    EXPECT_TRUE(same.get());
  }
  EXPECT_TRUE(flat.bytes() == expected);
}

TEST_F(LayerDevicesTest, ADamagedChunkIsAnErrorThatIsReportedAndDoesNotStick) {
  node_.SetVariable("DSEC_READ_DEADLINE", "1s");
  const Path sound = node_.scratch() / "sound";
  node_.MustRun({"cp", "-a", node_.store(), sound});
  DamageCopyOf(files_.at(FileName(7)), node_.store() / "packs");
  const LayerDevices devices = Acquire();
  protocol::CheckReads check{devices.lease,
                             Call(protocol::Pin{{node_.store()}, "base/b:1"}).layers};
  EXPECT_EQ(Call(check).failure, std::nullopt);
  EXPECT_EQ(ErrorOfReading(FileOf(devices)), EIO);
  EXPECT_THAT(Call(check).failure, Optional(HasSubstr("a read of base/b:1 failed")));
  check.lease.clear();
  EXPECT_THAT(Call(check).failure, Optional(HasSubstr("a read of base/b:1 failed")));
  check.failures_since = (UnixSeconds() + 3600) * 1000;
  EXPECT_EQ(Call(check).failure, std::nullopt);

  node_.MustRun({"cp", "-aT", sound, node_.store()});
  EXPECT_TRUE(Holds(MountAsGuest(Attach(devices.layers[0].file).target()).target(), files_));
}

TEST_F(LayerDevicesTest, AFaultFetchesLittleMoreThanItsPage) {
  const LayerDevices devices = Acquire();
  const MappedFile flat(FileOf(devices));
  EXPECT_NE(flat.bytes().substr(4 * kMiB, 16), std::string(16, 0));
  EXPECT_LE(CachedBytes(FileOf(devices)), 128 * kKiB);
  EXPECT_LE(Status("touched_bytes"), 512 * kKiB);
}

TEST_F(LayerDevicesTest, ARecordingWarmsTheNextFileOfTheLayerAndOfABorrower) {
  node_.SetVariable("DSEC_PROFILES", "use");  // Or the other user's reads would be a trace too.
  Files other = files_;
  other["more"] = "bytes";
  Build("base/other:1", other);
  const Files job = {*files_.find(FileName(3)), *files_.find(FileName(30))};
  const auto read_as_job = [&](const LayerDevices& devices, const std::vector<size_t>& offsets) {
    const MappedFile flat(FileOf(devices));
    auto offset = offsets.begin();
    for (const auto& [name, bytes] : job)
      EXPECT_TRUE(flat.bytes().substr(*offset++, bytes.size()) == bytes);
  };
  std::vector<size_t> offsets;
  {
    const LayerDevices other_user = Acquire();
    const std::string whole = ReadFile(FileOf(other_user));
    for (const auto& [name, bytes] : job) offsets.push_back(whole.find(bytes));
    const LayerDevices recording = Acquire("base/b:1", {.record = true});
    read_as_job(recording, offsets);
    const auto published = Call(protocol::PublishProfile{recording.lease});
    ASSERT_EQ(published.size(), 1U);
    EXPECT_GE(published[0].stored_bytes, 400 * kKiB);
    EXPECT_LE(published[0].stored_bytes, 2 * kMiB);
  }
  for (const bool borrow : {false, true}) {
    MakeCold();
    const LayerDevices devices =
        borrow ? Acquire("base/other:1", {.profile_from = "base/b:1"}) : Acquire();
    EXPECT_TRUE(Eventually([&] { return CachedBytes(FileOf(devices)) >= 400 * kKiB; }));
    read_as_job(devices, offsets);
    EXPECT_LE(Status("fetched_bytes"), 3 * kMiB);
  }
}

}  // namespace
}  // namespace dsec
