dsec_module(
  INTERFACE borrowed_chunks.h content_writer.h file_content.h file_tree.h lower_tree.h recipe.h
            tree_node.h
  USES layerstore/dedup)
dsec_always_optimize(chunker.cc)
