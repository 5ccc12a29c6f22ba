#include <map>

#include "base/error.h"
#include "builder/export/export.h"
#include "builder/tar/tar_header.h"
#include "layerstore/read/content_reader.h"

namespace dsec {
namespace {

using Node = MergedTree::Node;

constexpr size_t kBytesInWrite = 256 * kKiB;

class TarExporter {
 public:
  TarExporter(const StoredTree& tree, const ExportSink& sink) : tree_(tree), sink_(sink) {}

  void Run() {
    const Node root = tree_.merged().Root();
    Queue("./", root);
    tree_.merged().Walk(root, [this](const std::string& path, const Node& node) {
      Queue("./" + path + (node.IsDirectory() ? "/" : ""), node);
    });
    reader_.Finish();
    PadToBlock();
    pending_.append(2 * kTarBlockSize, '\0');
    sink_.file.Write(pending_);
  }

 private:
  void Queue(const std::string& path, const Node& node) {
    TarHeader header{path, tree_.merged().AttributesOf(node)};
    if (S_ISSOCK(header.attributes.mode)) {
      sink_.warn(fmt::format("{} is a socket, which a tar cannot hold; it is left out", path));
      return;
    }
    if (!node.IsDirectory() && tree_.merged().ImageOf(node).LinksOf(node.shown.inode) > 1) {
      const auto [first, is_new] = first_names_.try_emplace(node.shown, path);
      if (!is_new) {
        header.is_hard_link = true;
        header.target = first->second;
        QueueHeader(header);
        return;
      }
    }
    for (const auto& [name, value] : header.attributes.xattrs) {
      if (name.find('=') == std::string::npos) continue;
      sink_.warn(fmt::format("{} has the xattr {}, whose '=' only GNU tar restores", path, name));
    }
    if (header.attributes.IsSymlink()) header.target = tree_.TargetOf(node);
    if (header.attributes.IsRegular()) header.size = tree_.SizeOf(node);
    const std::vector<FilePiece> pieces = tree_.PiecesOf(node);
    for (const FilePiece& piece : pieces) {
      std::vector<ByteRange>& data = header.data;
      if (data.empty() || data.back().offset + data.back().size != piece.offset) {
        data.push_back({piece.offset});
      }
      data.back().size += piece.size;
    }
    QueueHeader(header);
    for (const FilePiece& piece : pieces) {
      reader_.Read(tree_.LayerOf(node), piece, [this](std::string_view bytes) { Write(bytes); });
    }
  }

  void QueueHeader(const TarHeader& header) {
    reader_.Then([this, bytes = header.Encode()] {
      PadToBlock();
      Write(bytes);
    });
  }

  void PadToBlock() {
    const uint64_t size = sink_.file.size() + pending_.size();
    pending_.append(RoundUp(size, kTarBlockSize) - size, '\0');
  }

  void Write(std::string_view bytes) {
    sink_.tick();
    pending_ += bytes;
    if (pending_.size() < kBytesInWrite) return;
    sink_.file.Write(pending_);
    pending_.clear();
  }

  const StoredTree& tree_;
  const ExportSink& sink_;
  std::map<MergedTree::Place, std::string> first_names_;
  std::string pending_;
  ContentReader reader_;
};

}  // namespace

void ExportTar(const StoredTree& tree, const ExportSink& sink) {
  tree.LoadChunkLists();
  TarExporter(tree, sink).Run();
}

}  // namespace dsec
