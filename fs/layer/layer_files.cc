#include "fs/layer/layer_files.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/loop.h>
#include <sys/ioctl.h>
#include <latch>
#include "base/cleanup.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/core/codec.h"
#include "layerstore/format/sha256.h"
#include "layerstore/read/layer_objects.h"

namespace dsec {

LayerFiles::LayerFiles(const Path& directory, const LayerRef& layer, const StoreList& stores,
                       const std::function<void()>& meanwhile)
    : manifest_path_(directory / (layer.digest()->Hex() + ".manifest")),
      metadata_path_(directory / (layer.digest()->Hex() + ".erofs")),
      checksum_path_(directory / (layer.digest()->Hex() + ".checksum")) {
  if (!BestEffort([&] { LoadLocal(*layer.digest()); })) Download(layer, stores, meanwhile);
  // Verifying has touched every page. Release them, since a node with a thousand layers needs few
  // of them again.
  madvise(const_cast<char*>(metadata_->bytes().data()), metadata_->bytes().size(), MADV_DONTNEED);
  image_.emplace(metadata_->bytes());
}

LayerFiles::~LayerFiles() { utimensat(AT_FDCWD, manifest_path_.c_str(), nullptr, 0); }

bool LayerFiles::IsIn(const Path& directory, const Digest& layer) {
  return access((directory / (layer.Hex() + ".manifest")).c_str(), F_OK) == 0;
}

void LayerFiles::LoadLocal(const Digest& layer) {
  const std::string object = ReadFile(manifest_path_);
  if (Sha256(object) != layer) Fail(ErrorKind::kDamaged, "the manifest does not match its digest");
  manifest_ = Manifest::Decode(object);
  // The checksum is of bytes that matched the digest, and takes a tenth of the time.
  const std::string_view bytes = metadata_.emplace(metadata_path_).bytes();
  const std::string checksum = std::to_string(Checksum(bytes));
  if (ReadFileIfExists(checksum_path_) == checksum) return;
  CheckMetadata(manifest_, Sha256(bytes));
  BestEffort([&] { ReplaceFile(checksum_path_, checksum); });
}

void LayerFiles::Download(const LayerRef& layer, const StoreList& stores,
                          const std::function<void()>& meanwhile) {
  const Digest& digest = *layer.digest();
  MakeDirectories(metadata_path_.parent_path(), 0700);
  // A fixed name is safe, because one process serves a root and never loads a layer twice at once.
  // A kill therefore leaves at most one partial file for the layer.
  const Path partial = Path(metadata_path_) += ".partial";
  const Cleanup remove([&] { unlink(partial.c_str()); });
  const Fd file = Open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
  std::latch attached(1);
  std::optional<ChecksumStream> checksum;
  const auto stream = [&](ObjectStore& store, const ReadOptions& options) {
    if (checksum) Check(ftruncate(file.get(), 0), "cannot write {}", metadata_path_.native());
    checksum.emplace();
    return StreamMetadata(store, digest, options, [&](std::string_view piece) {
      attached.wait();
      checksum->Update(piece);
      WriteAll(file.get(), piece, metadata_path_.native());
    });
  };

  Digest streamed;
  const std::function<void()> tasks[] = {
      [&] {
        loop_ = AttachLoop(Fd(open(partial.c_str(), O_RDONLY | O_CLOEXEC)).get());
        attached.count_down();
      },
      [&] {
        FromAnyStore(stores, layer.Label(), [&](ObjectStore& store, const ReadOptions& options) {
          manifest_ = ReadManifest(store, digest, options);
        });
      },
      [&] { BestEffort([&] { streamed = stream(*stores.front(), {}); }); }, meanwhile};
  ParallelFor(std::size(tasks), std::size(tasks), [&](size_t i) { tasks[i](); });
  // The first attempt ran before the expected hash was known. Now that it is known, each store can
  // be tried until one has the right metadata.
  if (streamed != manifest_.metadata) {
    FromAnyStore(stores, layer.Label(), [&](ObjectStore& store, const ReadOptions& options) {
      CheckMetadata(manifest_, stream(store, options));
    });
  }
  Check(rename(partial.c_str(), metadata_path_.c_str()), "cannot write {}",
        metadata_path_.native());
  ReplaceFile(checksum_path_, std::to_string(checksum.value().Finish()));
  ReplaceFile(manifest_path_, manifest_.Encode());
  metadata_.emplace(metadata_path_);
  // Until now the device was empty, so the kernel has seen nothing that was not checked.
  if (loop_.device && ioctl(loop_.device.get(), LOOP_SET_CAPACITY) != 0) loop_ = {};
}

}  // namespace dsec
