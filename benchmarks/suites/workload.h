// A workload: one image, some jobs, and two stores.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "benchmarks/baselines/start_methods.h"

namespace dsec {

// Returns the jobs py, cxx and node, which write only in /tmp.
const std::vector<Job>& ReferenceJobs();
const Job& PyJob();
const Job& TorchJob();  // For the large image.
const Job& GitJob();
const Job& TrueJob();
// Returns the shapes near and far.
const std::vector<Shape>& ReferenceShapes();

// Returns the group name for the trials of `job` on a store, such as "py/far".
std::string GroupOf(const Job& job, const Shape& shape);

class Workload : public Image {
 public:
  // Inputs that do not depend on DSec's code are kept below `work` for later runs.
  // `name` tells this image's objects in the shaped stores from another's.
  Workload(Session& session, const Path& tar, const Path& work, std::string name,
           std::vector<Job> jobs);

  const std::string& name() const { return name_; }
  const std::vector<Job>& jobs() const { return jobs_; }

  Session& session() { return session_; }
  StartMethods& methods() { return methods_; }
  const Path& tar() const { return tar_; }

  std::string Environment() override;
  std::string Store(const Shape& shape) override;
  std::optional<std::string> StoreWithoutProfiles(const Shape& shape) override;
  void RecordProfiles() override;
  Path Tree() override;
  Path Archive(const std::string& format) override;

  // Returns the path of the kept input `name`. If the input does not exist yet, `make` is called to
  // write it.
  Path Input(const std::string& name, const std::function<void(const Path&)>& make);

  // Builds `layer` unless it has been built already, and returns its name. `source` is a path, or
  // "-" for the tar that `feed` writes.
  std::string Layer(const std::string& layer, const Path& source,
                    const std::function<void(int fd)>& feed = nullptr);
  void RecordProfiles(const std::string& environment);
  const Path& store() const { return store_; }
  // What the profiles of all layers take in the store.
  double ProfileBytes() const;
  StoredSizes SizesOf(const std::string& environment) const;

  // Returns a function that writes a tar of the image after `version` updates.
  std::function<void(int fd)> Version(int version);

  // Returns the absolute paths of the image's files that `job` opens, in the order it opens them.
  Words FilesOpenedBy(const Job& job);

 private:
  Session& session_;
  const std::string name_;
  const std::vector<Job> jobs_;
  const Path tar_;
  const Path inputs_;
  const Path store_;
  std::set<std::string> built_;
  std::set<std::string> profiled_;
  std::set<std::string> needed_files_;
  StartMethods methods_;
};

}  // namespace dsec
