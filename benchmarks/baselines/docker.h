// A private containerd and Docker, with their own overlayfs snapshotter or with DSec's.
#pragma once

#include "benchmarks/harness/job.h"
#include "benchmarks/harness/node.h"

namespace dsec {

// The engines change their network and write in /run, so call this first. It moves the calling
// thread to a network with only loopback, and gives it an empty /run.
void IsolateForEngines();

// It starts with no image. Only one at a time may use DSec.
class Docker {
 public:
  static Words RequiredPrograms() { return {"containerd", "dockerd", "docker", "runc"}; }

  // `node` is null for the overlayfs snapshotter, and otherwise must outlive this object.
  Docker(const Session& session, const Node* node);
  ~Docker();

  // Returns a command that is set to use this Docker.
  Launch Command(Words command) const;
  // Measures `docker run`, which pulls the image if necessary.
  Sample Run(const std::string& image, const Job& job) const;
  // Holds all that the engines keep.
  const Path& directory() const { return directory_.path(); }

 private:
  void Start(const Launch& daemon, const Path& socket);

  TemporaryDirectory directory_;
  const std::string cgroup_ = "dsec-bench-" + RandomHex(4);
  std::vector<Process> daemons_;
};

}  // namespace dsec
