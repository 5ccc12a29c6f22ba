// The ways to get from an image in a store to a job that has exited.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "benchmarks/baselines/chroot.h"
#include "benchmarks/harness/node.h"

namespace dsec {

// One image, in every form that the ways need. Each form is made when it is first asked for.
class Image {
 public:
  virtual ~Image() = default;

  virtual std::string Environment() = 0;
  // The URL of a store that has the environment.
  virtual std::string Store(const Shape& shape) = 0;
  virtual void RecordProfiles() = 0;
  virtual Path Tree() = 0;
  virtual Path Archive(const std::string& format) = 0;
};

// Each call is one run, with its preparation left out of the sample. All `jobs` start at once, on
// one node, and the run ends with the last of them.
class StartMethods {
 public:
  // `writes` is what the jobs need of a chroot.
  StartMethods(Session& session, Image& image, Chroot::Writes writes)
      : session_(session), image_(image), writes_(writes) {}

  // On a cold node.
  Sample Lazy(const Shape& shape, const std::vector<Job>& jobs);
  Sample Profiled(const Shape& shape, const std::vector<Job>& jobs);
  // With every chunk in the node's cache, and nothing mounted.
  Sample Cached(const std::vector<Job>& jobs);
  // On the unpacked tree, with a hot page cache.
  Sample Native(const std::vector<Job>& jobs);
  // The archive is pulled once, however many jobs there are.
  Sample Pulled(const std::string& format, const Shape& shape, const std::vector<Job>& jobs);

  // Any environment of the image's store, on a cold node.
  Sample Cold(const std::string& environment, const Shape& shape, Profiles profiles,
              const std::vector<Job>& jobs);
  // A node whose cache holds the whole image.
  Node& FullNode();

 private:
  Sample RunInChroots(const Path& tree, const std::vector<Job>& jobs);

  Session& session_;
  Image& image_;
  Chroot::Writes writes_;
  std::unique_ptr<Node> full_node_;
};

}  // namespace dsec
