#include "benchmarks/suites/workload.h"

#include <sys/fanotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "benchmarks/baselines/archives.h"
#include "benchmarks/harness/variants.h"

namespace dsec {
namespace {

constexpr const char* kCxxScript = R"(cd /tmp && cat >a.cc <<'END' && g++ a.cc -o a && ./a
#include <iostream>
#include <map>
int main() {
  std::map<int, int> squares;
  for (int i = 0; i < 10; ++i) squares[i] = i * i;
  std::cout << squares[7] << std::endl;
}
END)";

constexpr const char* kGitScript =
    "cd /tmp && git init -q repository && cd repository && echo text >file && git add file && "
    "git -c user.name=bench -c user.email=bench@localhost commit -qm first && git log --format=%s";

// Names the directory of kept inputs, so that a different or changed tar gets new inputs.
std::string IdentityOf(const Path& tar) {
  struct stat status{};
  Check(stat(tar.c_str(), &status), "cannot read the image {}", tar.native());
  if (!S_ISREG(status.st_mode)) Fail("{} is not a file; give a plain tar", tar.native());
  return fmt::format("inputs-{}-{}-{}", status.st_ino, status.st_size, status.st_mtime);
}

}  // namespace

const std::vector<Job>& ReferenceJobs() {
  static const std::vector<Job> jobs = {
      {"py", {"python3", "-c", "import numpy,pytest,json,asyncio"}, ""},
      {"cxx", {"sh", "-c", kCxxScript}, "49\n"},
      {"node",
       {"node", "-p", "require('crypto').createHash('sha256').update('abc').digest('hex')"},
       "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n"}};
  return jobs;
}

const Job& PyJob() { return ReferenceJobs().front(); }

const Job& TorchJob() {
  static const Job job = {
      "torch",
      {"env", "PYTHONPATH=/opt/ml", "python3", "-c", "import torch; torch.ones(3).sum()"},
      ""};
  return job;
}

const Job& GitJob() {
  static const Job job = {"git", {"sh", "-c", kGitScript}, "first\n"};
  return job;
}

const Job& TrueJob() {
  static const Job job = {"true", {"true"}, ""};
  return job;
}

const std::vector<Shape>& ReferenceShapes() {
  static const std::vector<Shape> shapes = {ParseShape("near"), ParseShape("far")};
  return shapes;
}

std::string GroupOf(const Job& job, const Shape& shape) { return job.name + "/" + shape.name; }

Workload::Workload(Session& session, const Path& tar, const Path& work, std::string name,
                   std::vector<Job> jobs)
    : session_(session),
      name_(std::move(name)),
      jobs_(std::move(jobs)),
      tar_(absolute(tar)),
      inputs_(absolute(work) / IdentityOf(tar)),
      store_(session.NewDirectory()),
      methods_(session, *this, Chroot::Writes::kToTmp) {
  // The unpacked tree has set-uid programs, which other users must not reach.
  MakeDirectories(inputs_, 0700);
  session.Publish(name_, store_);
  const Path blank = session.NewDirectory();
  for (const char* entry : {"dsec-store", "refs", "manifests", "layers", "packs"})
    create_symlink(store_ / entry, blank / entry);
  session.Publish(name_ + "-blank", blank);
}

std::string Workload::Environment() { return Layer("base/dev:1", tar_); }

std::string Workload::Store(const Shape& shape) {
  Environment();
  return session_.Url(shape, name_);
}

std::optional<std::string> Workload::StoreWithoutProfiles(const Shape& shape) {
  Environment();
  return session_.Url(shape, name_ + "-blank");
}

void Workload::RecordProfiles() { RecordProfiles(Environment()); }

Path Workload::Tree() {
  return Input("tree", [this](const Path& tree) {
    MakeDirectories(tree);
    Unpack(tar_, tree);
  });
}

Path Workload::Archive(const std::string& format) {
  return Input("image." + format, [&](const Path& archive) { Compress(tar_, format, archive); });
}

Path Workload::Input(const std::string& name, const std::function<void(const Path&)>& make) {
  Path path = inputs_ / name;
  if (exists(path)) return path;
  const TemporaryDirectory draft(inputs_);
  make(draft.path() / name);
  rename(draft.path() / name, path);
  session_.Settle();
  return path;
}

std::string Workload::Layer(const std::string& layer, const Path& source,
                            const std::function<void(int fd)>& feed) {
  if (built_.insert(layer).second) {
    Launch build = BuildCommand(store_, layer, source);
    build.feed = feed;
    Measure(build);
    session_.Settle();
  }
  return layer;
}

void Workload::RecordProfiles(const std::string& environment) {
  if (!profiled_.insert(environment).second) return;
  // Record all jobs, so that no figure depends on which other figures were asked for.
  for (const Job& job : jobs_) {
    Node node(session_, store_, Profiles::kUsed);
    node.Run(environment, job);
    node.Stop();
  }
}

double Workload::ProfileBytes() const {
  double bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(store_ / "profiles")) {
    if (entry.is_regular_file()) bytes += static_cast<double>(entry.file_size());
  }
  return bytes;
}

StoredSizes Workload::SizesOf(const std::string& environment) const {
  return Inspect(store_, environment);
}

std::function<void(int fd)> Workload::Version(int version) {
  if (needed_files_.empty()) {
    for (const Job& job : jobs_) {
      for (const std::string& file : FilesOpenedBy(job)) needed_files_.insert(file);
    }
  }
  return [this, version](int fd) { WriteVersion(tar_, version, needed_files_, fd); };
}

Words Workload::FilesOpenedBy(const Job& job) {
  const Chroot chroot(session_, Tree(), Chroot::Writes::kToTmp);
  const Fd events(Check(fanotify_init(FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE, O_RDONLY),
                        "cannot watch which files a job opens"));
  Check(fanotify_mark(events.get(), FAN_MARK_ADD | FAN_MARK_MOUNT, FAN_OPEN, AT_FDCWD,
                      chroot.root().c_str()),
        "cannot watch which files a job opens");
  chroot.Run(job);
  Words files;
  fanotify_event_metadata event{};
  while (read(events.get(), &event, sizeof event) == sizeof event) {
    const Fd file(event.fd);
    const Path path = "/" / read_symlink(PathOfFd(file.get())).lexically_relative(chroot.root());
    if (std::ranges::count(files, path.native()) == 0) files.push_back(path);
  }
  if (files.empty()) Fail("fanotify saw {} open no file", job.name);
  return files;
}

}  // namespace dsec
