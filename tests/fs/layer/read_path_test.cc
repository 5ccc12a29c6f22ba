// From a read of a layer's device to the store and back, with no kernel in between.
#include <gmock/gmock.h>

#include <future>
#include <random>

#include "builder/layer/build.h"
#include "fs/layer/layer_table.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/stored_layer.h"
#include "tests/fs/layer/held_store.h"
#include "tests/fs/stored_files.h"
#include "tests/support/random_tree.h"
#include "tests/support/test_node.h"

namespace dsec {
namespace {

using Fate = HeldStore::Fate;
using Files = std::map<std::string, std::string>;
using testing::HasSubstr;
using testing::ThrowsMessage;

// One read of a device, begun at once.
class Reading {
 public:
  Reading(LayerDevice& device, uint64_t offset, uint32_t size) {
    const auto promise = std::make_shared<std::promise<Result>>();
    result_ = promise->get_future();
    device.Read(offset, size, [promise](auto pieces, const Error* error) {
      Result result{.error = error != nullptr ? error->what() : ""};
      for (const std::string_view piece : pieces) result.bytes += piece;
      promise->set_value(std::move(result));
    });
  }

  bool Ended(Duration wait = {}) const {
    return result_.wait_for(wait) == std::future_status::ready;
  }
  const std::string& Bytes() const { return Await().bytes; }
  const std::string& Failure() const { return Await().error; }

 private:
  struct Result {
    std::string bytes;
    std::string error;
  };

  const Result& Await() const {
    if (!Ended(std::chrono::seconds(30))) Fail("the read hangs");
    return result_.get();
  }

  std::shared_future<Result> result_;
};

// A built layer, and what its device must hold, worked out from its source and its metadata.
struct Model {
  LayerRef name;
  std::string bytes;
  std::vector<Chunk> chunks;
  Locations locations;
  std::shared_ptr<LayerDevice> device;

  Reading Read(const Chunk& chunk) const { return {*device, chunk.offset, chunk.size}; }
  testing::AssertionResult Gives(const Reading& reading, const Chunk& chunk) const {
    return testing::AssertionResult(reading.Bytes() == bytes.substr(chunk.offset, chunk.size))
           << "at " << chunk.offset << ": " << reading.Failure();
  }
  testing::AssertionResult Reads(size_t chunk) const {
    return Gives(Read(chunks.at(chunk)), chunks.at(chunk));
  }
  bool Brings(const HeldStore::Request& request, size_t chunk) const {
    const ChunkLocation& place = locations.chunks.at(chunk);
    return request.key == keys::Pack(locations.packs[place.pack]) &&
           place.offset - request.range.offset < request.range.size;
  }
};

class ReadPathTest : public testing::Test {
 protected:
  ReadPathTest() { StartNode(); }

  void StartNode(Duration deadline = std::chrono::seconds(60)) {
    for (Model& model : models_) model.device.reset();
    node_.reset();
    node_.emplace(LayerTable::Options{
        .cache_directory = Place("cache"),
        .layer_directory = Place("layers"),
        .cache_size = 256 * kMiB,
        .read_deadline = deadline,
        .open_store = [this](const std::string& name) { return name == "a" ? first_ : second_; }});
  }

  Model& Build(const Files& files) {
    const TemporaryDirectory source;
    for (const auto& [name, bytes] : files) WriteFile(source.path() / name, bytes);
    const StoreList stores = OpenStores({Place("a")});
    const LayerRef tag = LayerRef::ParseTag(fmt::format("base/l{}:1", models_.size()));
    const StoredLayer layer(
        stores, tag.PinnedTo(BuildLayer(stores, {.tag = tag, .source = source.path()})));
    std::string device(layer.manifest().device_size, '\0');
    for (const auto& [name, bytes] : files) {
      for (const auto& extent : layer.image().ExtentsOf(*layer.image().FindPath(name))) {
        bytes.copy(&device.at(extent.device_offset), extent.size, extent.file_offset);
      }
    }
    return models_.emplace_back(Model{layer.name(), device, layer.chunks(), layer.locations()});
  }

  Model& Open(Model& model, const std::vector<std::string>& stores = {"a"}) {
    model.device = node_->NewDevice(node_->Open(model.name, stores));
    model.device->layer().Load();
    return model;
  }

  // The chunk list is already loaded, so a read requests its chunks before it returns.
  Model& Ready(Model& model, const std::vector<std::string>& stores = {"a"}) {
    Open(model, stores).device->layer().AwaitChunksIn({{0, model.bytes.size()}});
    return model;
  }

  Model& BuildRandom(size_t size) { return Build({{"file", RandomBytes(models_.size(), size)}}); }

  void CopyToSecondStore() {
    std::filesystem::copy(Place("a"), Place("b"), std::filesystem::copy_options::recursive);
  }
  size_t TimesFetched(const Model& model, size_t chunk) const {
    return std::ranges::count_if(first_->PackRequests(),
                                 [&](const auto& request) { return model.Brings(request, chunk); });
  }
  Path Place(const std::string& name) const { return directory_.path() / name; }

  TemporaryDirectory directory_;
  const std::shared_ptr<HeldStore> first_ = std::make_shared<HeldStore>(Place("a"));
  const std::shared_ptr<HeldStore> second_ = std::make_shared<HeldStore>(Place("b"));
  std::optional<LayerTable> node_;
  std::list<Model> models_;
};

TEST_F(ReadPathTest, ManyReadersOfAChunkShareOneFetch) {
  const Model& layer = Ready(BuildRandom(kMiB));
  first_->SetFateOfPacks(Fate::kHold);
  std::vector<std::optional<Reading>> readings(64);
  ParallelFor(readings.size(), 8, [&](size_t i) { readings[i] = layer.Read(layer.chunks[5]); });
  for (const auto& reading : readings) EXPECT_FALSE(reading->Ended());
  first_->SetFateOfPacks(Fate::kPass);
  for (const auto& reading : readings) EXPECT_TRUE(layer.Gives(*reading, layer.chunks[5]));
  EXPECT_EQ(TimesFetched(layer, 5), 1U);
}

TEST_F(ReadPathTest, NeighboursShareARequest) {
  const Model& layer = Ready(BuildRandom(kMiB));
  ASSERT_GT(layer.chunks.size(), 8U);
  const Chunk all{layer.chunks[0].offset, kMiB};
  EXPECT_TRUE(layer.Gives(layer.Read(all), all));
  EXPECT_EQ(first_->PackRequests().size(), 1U);
}

TEST_F(ReadPathTest, ARequestReadsOverWhatOnlyAnEarlierVersionUsed) {
  Files files;
  for (int i = 10; i < 30; ++i) files[std::to_string(i)] = RandomBytes(i, 100);
  Build(files);
  std::erase_if(files, [](const auto& file) { return file.first.back() % 2 == 0; });
  // The largest gap that a request reads across depends on the store's latency.
  first_->SetRule([](const auto&) {
    std::this_thread::sleep_for(Duration(2));
    return Fate::kPass;
  });
  const Model& layer = Ready(Build(files));
  EXPECT_TRUE(Reading(*layer.device, 0, LayerDevice::kLargestRead).Bytes() == layer.bytes);
  ASSERT_EQ(first_->PackRequests().size(), 1U);
  EXPECT_EQ(first_->PackRequests()[0].range.size, 1900U);
}

TEST_F(ReadPathTest, DistantReadsAreFetchedAtOnce) {
  const Model& layer = Ready(BuildRandom(16 * kMiB));
  const size_t step = layer.chunks.size() / 4;
  first_->SetFateOfPacks(Fate::kHold);
  for (size_t i = 0; i < 4; ++i) layer.Read(layer.chunks[i * step]);
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_TRUE(Eventually([&] { return TimesFetched(layer, i * step) == 1; })) << i;
  }
}

TEST_F(ReadPathTest, AReaderGoesAheadOfSpeculationWhichIsBounded) {
  const Model& layer = Ready(BuildRandom(24 * kMiB));
  const size_t last = layer.chunks.size() - 1;
  first_->SetRule(
      [&](const auto& request) { return layer.Brings(request, last) ? Fate::kPass : Fate::kHold; });
  std::vector<ChunkSource::Need> plan;
  for (const IndexedChunk& chunk : layer.device->layer().index().FindKnown(0, layer.bytes.size())) {
    plan.push_back(chunk.Need(Urgency::kPrefetch));
  }
  layer.device->layer().source().Get(std::move(plan));
  ASSERT_TRUE(Eventually([this] { return first_->HeldCount() >= 1; }));

  EXPECT_TRUE(layer.Reads(last));
  uint64_t asked_for = 0;
  for (const auto& request : first_->PackRequests()) asked_for += request.range.size;
  EXPECT_LT(asked_for, 16 * kMiB);
  first_->SetFateOfPacks(Fate::kPass);
  for (size_t i = 0; i <= last; ++i)
    EXPECT_TRUE(layer.Reads(i) && TimesFetched(layer, i) == 1) << i;
}

TEST_F(ReadPathTest, RandomReadsMatchTheModelFromStoreAndFromCache) {
  Files files = {{"copy", RandomText(1, 300'000)},
                 {"holes", RandomText(2, 70'000) + std::string(2 * kMiB, '\0') + "end"},
                 {"large", RandomText(3, 3 * kMiB)},
                 {"original", RandomText(1, 300'000)}};
  // More than a page of the chunk list, with a gap after each.
  for (size_t i = 0; i < 1100; ++i) files[fmt::format("small{}", i)] = RandomText(10 + i, 1 + i);
  Model& layer = Build(files);
  const uint64_t end = layer.bytes.size();
  for (const bool cached : {false, true}) {
    StartNode();
    if (cached) RemoveTree(Place("a"));
    Open(layer);
    ParallelFor(8, 8, [&](size_t seed) {
      std::mt19937_64 random(seed);
      for (int i = 0; i < 100; ++i) {
        const uint64_t offset = i % 10 == 0 ? end - random() % 9000 : random() % end;
        const auto size = static_cast<uint32_t>(1 + random() % (kMiB >> random() % 12));
        ASSERT_TRUE(layer.Gives(Reading(*layer.device, offset, size), {offset, size}));
      }
    });
    for (uint64_t at = 0; at < end; at += kMiB) {
      ASSERT_TRUE(layer.Gives(layer.Read({at, kMiB}), {at, kMiB}));
    }
    const Reading beyond(*layer.device, end + 4096, 4096);
    EXPECT_EQ(beyond.Bytes() + beyond.Failure(), "");
  }
}

TEST_F(ReadPathTest, ChunksThatLayersShareAreFetchedOnce) {
  const Model& one = Ready(Build({{"library", RandomBytes(1, kMiB)}}));
  const Model& other = Ready(Build({{"a", "x"}, {"moved", RandomBytes(1, kMiB)}}));
  first_->SetFateOfPacks(Fate::kHold);
  const Chunk in_one{one.chunks[0].offset, kMiB};
  const Chunk in_other{other.chunks[1].offset, kMiB};
  const Reading readings[] = {one.Read(in_one), other.Read(in_other)};
  first_->SetFateOfPacks(Fate::kPass);
  EXPECT_TRUE(one.Gives(readings[0], in_one) && other.Gives(readings[1], in_other));
  EXPECT_LT(node_->Counters()["fetched_bytes"], kMiB + 16 * kKiB);
}

TEST_F(ReadPathTest, ADamagedChunkFailsAloneUntilItIsMended) {
  const Model& layer = Ready(BuildRandom(kMiB));
  const Path pack = Place("a") / keys::Pack(layer.locations.packs[0]);
  FlipByte(pack, layer.locations.chunks[3].offset + 100);
  const Reading across = layer.Read({layer.chunks[0].offset, kMiB});
  EXPECT_THAT(across.Failure(), AllOf(HasSubstr("base/l0:1"), HasSubstr("digest")));
  EXPECT_EQ(across.Bytes(), "");
  EXPECT_TRUE(layer.Reads(2) && layer.Reads(4));
  FlipByte(pack, layer.locations.chunks[3].offset + 100);
  EXPECT_TRUE(layer.Reads(3));
}

TEST_F(ReadPathTest, APackThatIsCutShortOrGoneIsAnError) {
  const Model& layer = Ready(BuildRandom(kMiB));
  const Path pack = Place("a") / keys::Pack(layer.locations.packs[0]);
  std::filesystem::resize_file(pack, layer.locations.chunks[3].offset + 100);
  EXPECT_THAT(layer.Read(layer.chunks[3]).Failure(), HasSubstr("cut short"));
  EXPECT_TRUE(layer.Reads(2));
  std::filesystem::remove(pack);
  EXPECT_THAT(layer.Read(layer.chunks[9]).Failure(), HasSubstr("No such file"));
}

TEST_F(ReadPathTest, ADamagedPageIsAnError) {
  Model& layer = BuildRandom(kMiB);
  FlipByte(Place("a") / keys::ChunkList(*layer.name.digest()), Manifest::PageOffset(0) + 1);
  EXPECT_THAT(Open(layer).Read(layer.chunks[0]).Failure(), HasSubstr("digest"));
}

TEST_F(ReadPathTest, DamagedMetadataOrManifestNeverLoads) {
  Model& layer = BuildRandom(1000);
  for (const auto key_of : {keys::Metadata, keys::Manifest, keys::Locations}) {
    const Path object = Place("a") / key_of(*layer.name.digest());
    const size_t middle = std::filesystem::file_size(object) / 2;
    FlipByte(object, middle);
    StartNode();
    EXPECT_THAT([&] { Open(layer); }, ThrowsMessage<Error>(HasSubstr("base/l0:1 in store")));
    EXPECT_THAT(FilesUnder(Place("layers")), testing::IsEmpty());
    FlipByte(object, middle);
  }
  EXPECT_TRUE(Open(layer).Reads(0));
}

TEST_F(ReadPathTest, ADamagedLocalCopyIsFetchedAgain) {
  Model& layer = Open(BuildRandom(1000));
  for (const Path& copy : FilesUnder(Place("layers"))) {
    StartNode();
    const std::string good = ReadFile(copy);
    FlipByte(copy, good.size() - 1);
    EXPECT_TRUE(Open(layer).Reads(0));
    EXPECT_TRUE(ReadFile(copy) == good) << copy;
  }
}

TEST_F(ReadPathTest, ALocalCopyWithoutItsChecksumNeedsNoStore) {
  Model& layer = Open(BuildRandom(1000));
  StartNode();
  ASSERT_TRUE(
      std::filesystem::remove(Place("layers") / (layer.name.digest()->Hex() + ".checksum")));
  OpenStore(Place("a"))->Delete(keys::Metadata(*layer.name.digest()));
  EXPECT_TRUE(Open(layer).Reads(0));
}

TEST_F(ReadPathTest, StaleLocationsAreLoadedAgain) {
  const Model& layer = Ready(BuildRandom(kMiB));
  Locations moved = layer.locations;
  moved.packs[0] = PackId::Random();
  const auto store = OpenStore(Place("a"));
  store->Put(keys::Pack(moved.packs[0]), store->Get(keys::Pack(layer.locations.packs[0])));
  store->Put(keys::Locations(moved.layer), moved.Encode());
  store->Delete(keys::Pack(layer.locations.packs[0]));
  EXPECT_TRUE(layer.Reads(0));
}

TEST_F(ReadPathTest, ASecondStoreStandsInForOneThatLacksTheLayer) {
  EXPECT_TRUE(Open(BuildRandom(kMiB), {"b", "a"}).Reads(0));
}

TEST_F(ReadPathTest, EachStoreStandsInForTheOthersDamage) {
  Model& layer = BuildRandom(4 * kMiB);
  CopyToSecondStore();
  for (size_t i = 0; i < layer.chunks.size(); ++i) {
    FlipByte(Place(i % 2 == 0 ? "a" : "b") / keys::Pack(layer.locations.packs[0]),
             layer.locations.chunks[i].offset);
  }
  Ready(layer, {"a", "b"});
  ParallelFor(layer.chunks.size(), 8, [&](size_t i) { EXPECT_TRUE(layer.Reads(i)); });
}

TEST_F(ReadPathTest, DamageSendsOneChunkToTheNextStoreAndAnOutageAllUntilItEnds) {
  Model& layer = BuildRandom(8 * kMiB);
  CopyToSecondStore();
  FlipByte(Place("a") / keys::Pack(layer.locations.packs[0]), layer.locations.chunks[0].offset);
  ChunkSource& source = Ready(layer, {"a", "b"}).device->layer().source();
  const auto first_tried = [&] {
    source.Get({});
    return source.placement()->fetcher->store()->Name();
  };
  EXPECT_TRUE(layer.Reads(0));
  EXPECT_EQ(second_->PackRequests().size(), 1U);
  EXPECT_EQ(first_tried(), Place("a"));
  first_->SetRule([](const auto&) { return Fate::kFail; });
  EXPECT_TRUE(layer.Reads(layer.chunks.size() - 1));
  EXPECT_EQ(first_tried(), Place("b"));
  first_->SetFateOfPacks(Fate::kPass);
  EXPECT_TRUE(Eventually([&] { return first_tried() == Place("a"); }));
}

TEST_F(ReadPathTest, ALateFailureDoesNotLeadBackToTheStoreThatIsDown) {
  Model& layer = BuildRandom(16 * kMiB);
  CopyToSecondStore();
  Ready(layer, {"a", "b"});
  const size_t last = layer.chunks.size() - 1;
  first_->SetFateOfPacks(Fate::kHold);
  const Reading late = layer.Read(layer.chunks[last]);
  first_->SetRule([&](const auto& request) {
    if (layer.Brings(request, last)) return Fate::kHold;
    return request.key.starts_with("packs/") ? Fate::kFail : Fate::kPass;
  });
  EXPECT_TRUE(layer.Reads(0));
  node_->background().AwaitIdle();  // A guess that began before the switch could ask for it too.
  first_->SetFateOfPacks(Fate::kFail);
  EXPECT_TRUE(layer.Gives(late, layer.chunks[last]));
  EXPECT_EQ(TimesFetched(layer, last), 1U);
}

TEST_F(ReadPathTest, FailuresOfOtherCopiesDoNotCountAgainstARead) {
  const Model& layer = Ready(BuildRandom(1000));
  const Chunk& chunk = layer.chunks[0];
  ChunkSource& source = layer.device->layer().source();
  const auto hold = [&](const std::vector<std::string>& keys) {
    first_->SetRule([keys](const auto& request) {
      return std::ranges::count(keys, request.key) > 0 ? Fate::kHold : Fate::kPass;
    });
  };
  // As two profiles would, whose packs are gone.
  const auto plan_from = [&](const std::string& key) {
    source.GetFrom(*source.placement()->fetcher,
                   {{chunk.digest, chunk.size, std::make_shared<std::string>(key), 0, chunk.size,
                     Urgency::kPrefetch}});
  };
  const std::string locations = keys::Locations(*layer.name.digest());
  hold({"gone"});
  plan_from("gone");
  const Reading reading = layer.Read(chunk);
  hold({locations, "also gone"});
  ASSERT_TRUE(Eventually([&] { return reading.Ended() || first_->HeldCount() == 1; }));
  plan_from("also gone");
  hold({"also gone"});
  node_->background().AwaitIdle();
  hold({});
  EXPECT_TRUE(layer.Gives(reading, chunk));
}

TEST_F(ReadPathTest, AnOutageIsRiddenOut) {
  const Model& layer = Ready(BuildRandom(kMiB));
  first_->SetFateOfPacks(Fate::kFail);
  const Reading reading = layer.Read(layer.chunks[0]);
  ASSERT_TRUE(Eventually([&] { return TimesFetched(layer, 0) > 4; }));
  EXPECT_FALSE(reading.Ended());
  first_->SetFateOfPacks(Fate::kPass);
  EXPECT_TRUE(layer.Gives(reading, layer.chunks[0]));
}

TEST(MeteredStore, SendsNoDataRequestWhileTheStoreHasAskedForAPause) {
  const TemporaryDirectory directory;
  const auto busy = std::make_shared<HeldStore>(directory.path());
  busy->SetRule([](const auto&) -> Fate {
    throw Error(ErrorKind::kUnavailable, "slow down").WithRetryAfter(std::chrono::minutes(1));
  });
  MeteredStore store(busy);
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT([&] { store.Get("packs/x", {.range = ByteRange{0, 1}, .once = true}); },
                ThrowsMessage<Error>(HasSubstr("slow down")));
  }
  EXPECT_EQ(store.requests(), 1);
}

TEST_F(ReadPathTest, AnOutageEndsAReadAtTheDeadlineAndDoesNotStick) {
  StartNode(std::chrono::seconds(2));
  const Model& layer = Ready(BuildRandom(kMiB));
  first_->SetRule([](const auto&) { return Fate::kFail; });
  EXPECT_THAT(layer.Read(layer.chunks[0]).Failure(), HasSubstr("taken it down"));
  first_->SetFateOfPacks(Fate::kPass);
  EXPECT_TRUE(layer.Reads(0));
}

TEST_F(ReadPathTest, AStalledLayerHoldsUpNoOther) {
  Files files;
  for (size_t i = 0; i < 1000; ++i) files[std::to_string(i)] = RandomBytes(100 + i, 100);
  const Model& stalled = Ready(Build(files));
  const Model& healthy = Ready(BuildRandom(kMiB));
  const std::string pack = keys::Pack(stalled.locations.packs[0]);
  first_->SetRule(
      [pack](const auto& request) { return request.key == pack ? Fate::kHold : Fate::kPass; });
  // No two are neighbours, so each needs a request, and there are more than the node's connections.
  const auto chunks = stalled.device->layer().index().FindKnown(0, stalled.bytes.size());
  for (size_t i = 0; i < chunks.size(); i += 2) {
    stalled.device->layer().source().Get({chunks[i].Need(Urgency::kDemand)});
  }
  ASSERT_TRUE(Eventually([this] { return first_->HeldCount() >= 8; }));
  EXPECT_TRUE(healthy.Reads(0));
}

TEST_F(ReadPathTest, AReadOutlivesItsLayersLastUser) {
  Model& dropped = Ready(BuildRandom(1000));
  const Model& other = Ready(BuildRandom(1000));
  first_->SetFateOfPacks(Fate::kHold);
  const Reading reading = dropped.Read(dropped.chunks[0]);
  const std::weak_ptr<LayerDevice> device = std::exchange(dropped.device, nullptr);
  first_->SetFateOfPacks(Fate::kPass);
  EXPECT_TRUE(dropped.Gives(reading, dropped.chunks[0]));
  EXPECT_TRUE(Eventually([&] { return device.expired(); }));
  EXPECT_TRUE(other.Reads(0));
}

TEST_F(ReadPathTest, StoppingAnswersTheReadsThatWait) {
  const Model& layer = Ready(BuildRandom(kMiB));
  first_->SetFateOfPacks(Fate::kHold);
  const Reading reading = layer.Read(layer.chunks[0]);
  ASSERT_TRUE(Eventually([this] { return first_->HeldCount() >= 1; }));
  StartNode();
  EXPECT_NE(reading.Failure(), "");
}

}  // namespace
}  // namespace dsec
