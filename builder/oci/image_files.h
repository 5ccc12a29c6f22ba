// Gives access by name to the files of a saved image, which is a directory or a tar. No name or
// link can lead outside the image.
#pragma once

#include <map>

#include "base/fd.h"
#include "builder/oci/blobs.h"

namespace dsec {

// Safe for concurrent use. Streams may outlive this object.
class ImageFiles : public BlobSource {
 public:
  static std::shared_ptr<ImageFiles> InDirectory(const Path& path);
  // A pipe or a compressed tar is first copied to a temporary file.
  static std::shared_ptr<ImageFiles> InArchive(const Path& path, const Tick& tick);
  static std::shared_ptr<ImageFiles> InStream(ByteStream tar, const Tick& tick);

  bool Has(const std::string& name) const { return Find(name).has_value(); }
  // These throw kNotFound if there is no such file.
  uint64_t Size(const std::string& name) const { return Get(name).size; }
  ByteStream Open(const std::string& name, Tick tick) const;
  std::string Read(const std::string& name, const Tick& tick) const;

  ByteStream OpenBlob(const Descriptor& blob, Tick tick) override;

 private:
  struct Extent {
    std::shared_ptr<Fd> file;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  static std::shared_ptr<ImageFiles> InTar(Fd tar, const Tick& tick);
  std::optional<Extent> Find(const std::string& name) const;
  std::optional<Extent> FindInDirectory(const std::string& name) const;
  Extent Get(const std::string& name) const;

  Fd directory_;
  // These two are used for a tar. Names are normalised, and link targets are relative to its root.
  std::map<std::string, Extent> members_;
  std::map<std::string, std::string> links_;
};

}  // namespace dsec
