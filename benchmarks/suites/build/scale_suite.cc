// Measures builds from a million small files, and from a huge sparse file.
#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <memory>

#include "base/error.h"
#include "base/units.h"
#include "benchmarks/baselines/archives.h"
#include "benchmarks/suites/build/suites.h"

namespace dsec {
namespace {

constexpr uint64_t kSparseSize = 100 * kGiB;
constexpr uint32_t kFilesInDirectory = 100;

// The names are unsorted, as in a tar of a real directory, and no two files have the same content.
void WriteSmallFiles(const Path& tar, uint32_t count, bool spread) {
  const std::unique_ptr<archive, int (*)(archive*)> out(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  const auto check = [&](la_ssize_t result) {
    if (result < 0) Fail("cannot write {}: {}", tar.native(), archive_error_string(out.get()));
  };
  // Multiplying by an odd number shuffles the values without repeating any.
  const auto name = [](uint32_t number) { return fmt::format("{:08x}", number * 2654435761U); };
  check(archive_write_set_format_ustar(out.get()));
  check(archive_write_add_filter_zstd(out.get()));
  check(archive_write_open_filename(out.get(), tar.c_str()));
  archive_entry_set_mode(entry.get(), S_IFREG | 0644);
  for (uint32_t i = 0; i < count; ++i) {
    StopIfInterrupted();
    const std::string path =
        fmt::format("{}/{}.txt", name(spread ? i / kFilesInDirectory : 0), name(i));
    const std::string bytes = fmt::format("{:-<{}}\n", path, 50 + i % 100);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    check(archive_write_header(out.get(), entry.get()));
    check(archive_write_data(out.get(), bytes.data(), bytes.size()));
  }
  check(archive_write_close(out.get()));
}

// Returns a directory with one sparse file, which has a line of text at the start of each GiB.
Path SparseDirectory(Workload& workload) {
  return workload.Input("sparse", [](const Path& directory) {
    MakeDirectories(directory);
    const Fd file = Open(directory / "disk", O_WRONLY | O_CREAT);
    Check(ftruncate(file.get(), kSparseSize), "cannot make a sparse file");
    for (uint64_t offset = 0; offset < kSparseSize; offset += kGiB) {
      Check(lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), "cannot seek");
      WriteAll(file.get(), fmt::format("at {}\n", offset), "the sparse file");
    }
  });
}

Path SparseTar(Workload& workload) {
  return workload.Input("sparse.tar",
                        [&](const Path& tar) { MakeTar(SparseDirectory(workload), tar); });
}

void AddSmallFiles(Plan& plan, Workload& workload, bool spread) {
  const std::string group = spread ? "spread" : "flat";
  const std::string where = spread ? "100 to a directory" : "in one directory";
  for (const uint32_t count : {1'000'000, 100'000}) {
    plan.trials.push_back({group, std::to_string(count), [&workload, group, count, spread] {
                             const Path source = workload.Input(
                                 fmt::format("{}-{}.tar.zst", group, count),
                                 [&](const Path& tar) { WriteSmallFiles(tar, count, spread); });
                             return MeasureBuild(workload, source);
                           }});
  }
  const Words both = {group + "/1000000", group + "/100000"};
  plan.figures.push_back({"million." + group + ".time", "Build a million files / 100,000, " + where,
                          both, AtMost(12)});
  plan.figures.push_back({"million." + group + ".memory",
                          "Peak memory for a million files, " + where,
                          {both[0]},
                          [](const std::vector<Sample>& sides) {
                            return Verdict{sides[0].memory_bytes, kGiB, Unit::kBytes};
                          }});
}

void AddSparse(Plan& plan, Workload& workload, const std::string& method,
               Path (*source)(Workload&)) {
  plan.trials.push_back(
      {"sparse", method, [&workload, source] { return MeasureBuild(workload, source(workload)); }});
  const Words trial = {"sparse/" + method};
  plan.figures.push_back({"sparse." + method + ".time",
                          "Build a 100 GiB sparse file from a " + method, trial,
                          [](const std::vector<Sample>& sides) {
                            return Verdict{sides[0].seconds, 5, Unit::kSeconds};
                          }});
  plan.figures.push_back({"sparse." + method + ".size", "The whole store after that", trial,
                          DetailAtMost("stored_bytes", kMiB, Unit::kBytes)});
}

}  // namespace

void AddScaleSuite(Plan& plan, Workload& workload) {
  for (const bool spread : {true, false}) AddSmallFiles(plan, workload, spread);
  AddSparse(plan, workload, "directory", SparseDirectory);
  AddSparse(plan, workload, "tar", SparseTar);
}

}  // namespace dsec
