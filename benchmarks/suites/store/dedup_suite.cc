// Measures what deduplication saves, and what its index costs.
#include <cmath>
#include <unordered_set>

#include "base/error.h"
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/store/suites.h"
#include "layerstore/format/pack.h"

namespace dsec {
namespace {

constexpr size_t kInsertedFileSize = 64 * kMiB;

// An exact index would store each digest once, so the duplicates in the packs show what it would
// save.
void CountChunks(const Path& store, Sample& sample) {
  std::unordered_set<Digest> seen;
  for (const auto& file : std::filesystem::recursive_directory_iterator(store / "packs")) {
    if (!file.is_regular_file()) continue;
    for (const PackEntry& entry : PackIndex::Of(MappedFile(file.path()).bytes()).entries) {
      ++sample.details["chunks"];
      sample.details["chunk_bytes"] += entry.stored_size;
      if (seen.insert(entry.digest).second) sample.details["exact_bytes"] += entry.stored_size;
    }
  }
}

Sample BuildImages(Workload& workload, const Path& images) {
  const TrialStore store(workload.session().scratch());
  Sample total;
  double apart_bytes = 0;
  for (const std::string& name : ListDirectory(images)) {
    if (!name.ends_with(".tar")) continue;
    const std::string layer = "base/" + RandomHex(4);
    total.Then(store.Build(layer, images / name));
    const StoredSizes sizes = Inspect(store.path(), layer);
    apart_bytes += sizes.stored_bytes - sizes.metadata_bytes;
  }
  if (apart_bytes == 0) Fail("{} has no file that ends in .tar", images.native());
  // One more build brings the builder's copy of the index up to date.
  store.Build("base/last", "-", [](int fd) { WriteOneFile("x", fd); });
  total.details = {{"apart_bytes", apart_bytes},
                   {"index_bytes", BytesUnder(store.path() / "index")},
                   {"copy_bytes", BytesUnder(store.builder_root())}};
  CountChunks(store.path(), total);
  return total;
}

// The second layer has another name, so that only the index can find the first layer's chunks.
Sample Insert(Workload& workload) {
  const TrialStore store(workload.session().scratch());
  const std::string bytes = SeededBytes(1, kInsertedFileSize);
  store.Build("base/before", "-", [&](int fd) { WriteOneFile(bytes, fd); });
  return store.Build("base/after", "-", [&](int fd) { WriteOneFile("x" + bytes, fd); });
}

Sample InsertWithNydus(Workload& workload) {
  const TemporaryDirectory directory(workload.session().scratch());
  const Path& work = directory.path();
  Sample sample;
  for (const std::string version : {"before", "after"}) {
    const Path blobs = work / (version + "-blobs");
    for (const Path& made : {work / version, blobs}) MakeDirectories(made);
    WriteFile(work / version / "file",
              (version == "after" ? "x" : "") + SeededBytes(1, kInsertedFileSize));
    Words create = {
        "nydus-image", "create",     "--fs-version", "6",           "--compressor",
        "zstd",        "--blob-dir", blobs,          "--bootstrap", work / (version + ".boot"),
        work / version};
    if (version == "after")
      create.insert(create.end(), {"--chunk-dict", "bootstrap=" + (work / "before.boot").native()});
    sample = Measure({create});
    sample.details["added_bytes"] = BytesUnder(blobs);
  }
  return sample;
}

}  // namespace

void AddDedupSuite(Plan& plan, Workload& workload, const std::optional<std::string>& images) {
  plan.trials.push_back({.group = "images",
                         .way = "mkdsec-layer",
                         .run = [&, images] { return BuildImages(workload, *images); },
                         .once = true,
                         .skipped = images ? "" : "no --images were given"});
  const Words built = {"images/mkdsec-layer"};
  plan.figures.push_back({"dedup.saving",
                          "Saved across the images / what an exact index would save", built,
                          [](const std::vector<Sample>& sides) {
                            const auto& bytes = sides[0].details;
                            return Verdict{(bytes.at("apart_bytes") - bytes.at("chunk_bytes")) /
                                               (bytes.at("apart_bytes") - bytes.at("exact_bytes")),
                                           0.9, Unit::kShare, true};
                          }});
  for (const auto& [name, meaning] :
       {std::pair("index", "The store's index"), {"copy", "A builder's copy of it"}}) {
    plan.figures.push_back(
        {std::string("dedup.") + name, std::string(meaning) + ", for each million chunks", built,
         [detail = std::string(name) + "_bytes"](const std::vector<Sample>& sides) {
           return Verdict{sides[0].details.at(detail) / sides[0].details.at("chunks") * 1e6,
                          INFINITY, Unit::kBytes};
         }});
  }

  plan.trials.push_back({"insert", "mkdsec-layer", [&] { return Insert(workload); }, {}, true});
  plan.trials.push_back(
      {"insert", "nydus", [&] { return InsertWithNydus(workload); }, {"nydus-image"}, true});
  plan.figures.push_back({"insert.added",
                          "Added by one byte in front of a 64 MiB random file",
                          {"insert/mkdsec-layer"},
                          DetailAtMost("added_bytes", kMiB, Unit::kBytes)});
  plan.figures.push_back({"insert.nydus",
                          "The same with Nydus's fixed-size chunks",
                          {"insert/nydus"},
                          DetailAtMost("added_bytes", INFINITY, Unit::kBytes)});
}

}  // namespace dsec
