dsec_module(
  INTERFACE backoff.h claims.h cleanup.h error.h fd.h files.h loop.h mount.h notice.h pacer.h
            process.h signals.h socket.h text.h thread_pool.h units.h
  LINKS fmt::fmt Threads::Threads)
dsec_folders(archive encoding)
