#include "builder/sources/sources.h"
#include "builder/tar/tar_reader.h"

namespace dsec {
namespace {

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr std::string_view kOpaqueMarker = ".wh..wh..opq";

class TarSource {
 public:
  TarSource(ByteStream input, const SourceSink& sink) : sink_(sink), tar_(std::move(input)) {}

  void ReadAll() {
    for (; tar_.Next(); sink_.tick()) {
      FileContent* content = ForEntry(tar_.path(), [&] { return AddEntry(tar_.path()); });
      if (content != nullptr) ReadContent(*content);
    }
  }

 private:
  // Returns where the entry's bytes should go, or null if they are not needed.
  FileContent* AddEntry(std::string_view path) {
    FileTree& tree = sink_.tree;
    const SourceRules& rules = sink_.rules;
    path = path.substr(0, path.find_last_not_of('/') + 1);
    const std::string_view parent = path.substr(0, path.rfind('/') + 1);
    const std::string_view name = path.substr(parent.size());
    if (name == kOpaqueMarker) {
      if (!rules.exclude.Cover(parent, true)) tree.MakeOpaque(parent);
      return nullptr;
    }
    if (name.starts_with(kWhiteoutPrefix)) {
      const std::string_view hidden = name.substr(kWhiteoutPrefix.size());
      if (hidden.empty() || hidden == "." || hidden == "..")
        Fail(ErrorKind::kContent, "this whiteout names no entry");
      const std::string hidden_path = std::string(parent).append(hidden);
      if (!rules.exclude.Cover(hidden_path, false)) tree.AddWhiteout(hidden_path);
      return nullptr;
    }
    if (rules.exclude.Cover(path, tar_.IsDirectory())) return nullptr;
    if (const auto target = tar_.HardLinkTarget()) {
      if (rules.exclude.Cover(*target, false)) {
        Fail(ErrorKind::kContent,
             "it is a hard link to {}, which is excluded; exclude both or neither", *target);
      }
      TreeNode& node = tree.FindLinkTarget(*target);
      tree.AddHardLink(path, node);
      // In PAX, a hard link may carry the file's bytes.
      return node.attributes.IsRegular() && tar_.size() > 0 ? &node.content : nullptr;
    }
    Attributes attributes = rules.Applied(tar_.ReadAttributes());
    if (attributes.IsSymlink()) {
      tree.AddSymlink(path, std::move(attributes), tar_.SymlinkTarget());
      return nullptr;
    }
    TreeNode& node = tree.Add(path, std::move(attributes));
    return node.attributes.IsRegular() ? &node.content : nullptr;
  }

  void ReadContent(FileContent& content) {
    sink_.content.BeginFile(content);
    uint64_t position = 0;
    tar_.ReadData([&](uint64_t offset, std::string_view bytes) {
      sink_.content.WriteZeros(offset - position);
      sink_.content.Write(bytes);
      position = offset + bytes.size();
      sink_.tick();
    });
    sink_.content.WriteZeros(tar_.size() - position);
    sink_.content.EndFile();
  }

  const SourceSink& sink_;
  TarReader tar_;
};

}  // namespace

void ReadTar(ByteStream input, const SourceSink& sink) {
  TarSource(std::move(input), sink).ReadAll();
}

}  // namespace dsec
