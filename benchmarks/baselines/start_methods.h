// The methods of starting a job that the benchmarks compare, from an image in a store to the job's
// exit.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "benchmarks/baselines/chroot.h"
#include "benchmarks/harness/node.h"

namespace dsec {

// One image, in every form that the methods need. Each form is made on first use.
class Image {
 public:
  virtual ~Image() = default;

  virtual std::string Environment() = 0;
  // Returns the URL of a store that has the environment.
  virtual std::string Store(const Shape& shape) = 0;
  // Returns the URL of a store that has the environment and no profile, if there can be one.
  virtual std::optional<std::string> StoreWithoutProfiles(const Shape& /*shape*/) { return {}; }
  // Runs the jobs on other nodes, which publish their profiles by themselves.
  virtual void RecordProfiles() = 0;
  virtual Path Tree() = 0;
  virtual Path Archive(const std::string& format) = 0;
};

// Each call measures one run, and leaves its preparation out of the sample. All `jobs` start at
// once on one node, and the run ends when the last job does.
class StartMethods {
 public:
  // `writes` says where the jobs need to write in a chroot.
  StartMethods(Session& session, Image& image, Chroot::Writes writes)
      : session_(session), image_(image), writes_(writes) {}

  // These two run on a cold node: for the first time anywhere, and after one run on another node.
  Sample Lazy(const Shape& shape, const std::vector<Job>& jobs);
  Sample Profiled(const Shape& shape, const std::vector<Job>& jobs);
  // Runs with every chunk in the node's cache, but with nothing mounted.
  Sample Cached(const std::vector<Job>& jobs);
  // Runs on the unpacked tree, with a hot page cache.
  Sample Native(const std::vector<Job>& jobs);
  // Pulls and unpacks the archive once, however many jobs there are, and then runs the jobs.
  Sample Pulled(const std::string& format, const Shape& shape, const std::vector<Job>& jobs);

  // Runs any environment in the image's store on a cold node.
  Sample Cold(const std::string& environment, const Shape& shape, const std::vector<Job>& jobs);
  // Returns a node whose cache holds the whole image.
  Node& FullNode();

 private:
  bool IsShaped(const std::string& store, const Shape& shape) {
    return store.starts_with(session_.Url(shape, ""));
  }
  Sample OnColdNode(const std::string& store, const std::string& environment, const Shape& shape,
                    Profiles profiles, const std::vector<Job>& jobs);
  Sample RunInChroots(const Path& tree, const std::vector<Job>& jobs);

  Session& session_;
  Image& image_;
  Chroot::Writes writes_;
  std::unique_ptr<Node> full_node_;
};

}  // namespace dsec
