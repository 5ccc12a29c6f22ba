#include "builder/export/export.h"
#include "builder/export/tar_stream.h"

namespace dsec {

void ExportTar(const StoredTree& tree, const ExportSink& sink) {
  tree.LoadChunkLists();
  TarStream tar({[&](std::string_view bytes) { sink.file.Write(bytes); }, sink.tick, sink.warn});
  const auto add = [&](const std::string& path, const MergedTree::Node& node) {
    tar.Add("./" + path + (node.IsDirectory() && !path.empty() ? "/" : ""),
            tree.merged().AttributesOf(node), tree.LayerOf(node), node.shown.inode);
  };
  add("", tree.merged().Root());
  tree.merged().Walk(tree.merged().Root(), add);
  tar.Finish();
}

}  // namespace dsec
