// The reference workload: one image, some jobs, and two stores.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "benchmarks/baselines/start_methods.h"

namespace dsec {

// py, cxx and node. They write only in /tmp.
const std::vector<Job>& ReferenceJobs();
const Job& PyJob();
const Job& GitJob();
const Job& TrueJob();
// Near and far.
const std::vector<Shape>& ReferenceShapes();

// The name of the trials of `job` on a store: "py/far".
std::string GroupOf(const Job& job, const Shape& shape);

class Workload : public Image {
 public:
  // Inputs that the product has no part in making are kept beneath `work` for later runs.
  Workload(Session& session, const Path& tar, const Path& work);

  Session& session() { return session_; }
  StartMethods& ways() { return ways_; }
  const Path& tar() const { return tar_; }

  std::string Environment() override;
  std::string Store(const Shape& shape) override;
  void RecordProfiles() override;
  Path Tree() override;
  Path Archive(const std::string& format) override;

  // The kept input `name`. If it is not there yet, `make` writes it at the path that it is given.
  Path Input(const std::string& name, const std::function<void(const Path&)>& make);

  // Builds `layer` the first time, and returns it. `source` is a path, or "-" for what `feed`
  // writes.
  std::string Layer(const std::string& layer, const Path& source,
                    const std::function<void(int fd)>& feed = nullptr);
  void RecordProfiles(const std::string& environment);
  StoredSizes SizesOf(const std::string& environment) const;

  // Writes the image as it is after so many next versions, as a tar.
  std::function<void(int fd)> Version(int version);

  // The image's files that `job` opens, in that order, as absolute paths.
  Words FilesOpenedBy(const Job& job);

 private:
  Session& session_;
  const Path tar_;
  const Path inputs_;
  const Path store_;
  std::set<std::string> built_;
  std::set<std::string> profiled_;
  std::set<std::string> needed_files_;
  StartMethods ways_;
};

}  // namespace dsec
