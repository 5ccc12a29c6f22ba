#include "builder/oci_export/destination.h"

#include "base/error.h"
#include "base/text.h"
#include "builder/oci_export/file_sinks.h"

namespace dsec {
namespace {

using Transport = ImageSource::Transport;

Path WholePathOf(const Destination& destination) {
  const Path& path = destination.place.path();
  return destination.IsStandardOutput() ? path : weakly_canonical(absolute(path));
}

// "env/tasks/parser:17" gives "tasks/parser:17". A list is named after its last part.
std::string DefaultReference(const std::string& environment) {
  const LayerRef last = ParseEnvironment(environment).back();
  const std::string& family = last.family();
  return fmt::format("{}:{}", family.empty() ? "dsec" : family.substr(family.find('/') + 1),
                     last.version().empty() ? "latest" : last.version());
}

ImageReference ParseTagged(const std::string& text) {
  ImageReference reference = ImageReference::Parse(text);
  if (reference.digest)
    Fail(ErrorKind::kUsage, "{} has a digest, which comes from the content; give a tag", text);
  return reference;
}

}  // namespace

bool Destination::IsMeant(std::string_view text) {
  const std::string_view start = text.substr(0, text.find(':'));
  const std::set<std::string_view> schemes = {"containers-storage",
                                              "dir",
                                              "docker",
                                              "docker-archive",
                                              "docker-daemon",
                                              "file",
                                              "http",
                                              "https",
                                              "oci",
                                              "oci-archive",
                                              "s3"};
  return start != text && schemes.contains(start);
}

Destination Destination::Parse(std::string_view text, const std::string& environment) {
  Destination destination;
  ImageSource& place = destination.place;
  if (text.starts_with("docker://")) {
    place = ImageSource::Parse(text);
    destination.name = ParseTagged(place.choice()).tag;
    return destination;
  }
  if (!(text.starts_with("oci") || text.starts_with("docker-archive:")) ||
      !BestEffort([&] { place = ImageSource::Parse(text); }) ||
      (place.transport() == Transport::kLayout && destination.IsStandardOutput())) {
    Fail(ErrorKind::kUsage,
         "'{0}' is not a destination; write docker://REF, oci:DIR[:TAG], oci-archive:FILE[:TAG] or "
         "docker-archive:FILE[:REF], or for a file of that name, ./{0}",
         text.substr(0, 500));
  }
  const std::string usual = DefaultReference(environment);
  std::string& name = destination.name = place.choice();
  if (place.transport() == Transport::kDockerArchive ||
      name.find_first_of("/:") != std::string::npos) {
    if (name.empty()) name = usual;
    const std::string tag = ParseTagged(name).tag;
    if (!name.ends_with(":" + tag)) name += ":" + tag;
  } else {
    name = ParseTagged(name.empty() ? "any" + usual.substr(usual.find(':')) : "any:" + name).tag;
  }
  return destination;
}

std::string Destination::Identity() const {
  if (place.transport() != Transport::kRegistry) return WholePathOf(*this).native() + ":" + name;
  const ImageReference reference = ImageReference::Parse(place.choice());
  return fmt::format("{}/{}:{}", reference.registry, reference.repository, name);
}

std::shared_ptr<ImageSink> ImageSinks::Open(const Destination& destination) {
  const ImageSource& place = destination.place;
  if (place.transport() == Transport::kRegistry)
    return registries_.OpenForPush(ImageReference::Parse(place.choice()));
  const Path path = WholePathOf(destination);
  const std::scoped_lock lock(mutex_);
  if (!files_.contains(path)) {
    files_.emplace(path, place.transport() == Transport::kLayout ? MakeLayoutSink(path)
                                                                 : MakeArchiveSink(path));
  }
  return files_.at(path);
}

void ImageSinks::Finish() {
  for (const auto& [path, sink] : files_) sink->Finish();
}

}  // namespace dsec
