dsec_module(
  INTERFACE backoff.h base64.h cleanup.h error.h fd.h files.h mount.h notice.h pacer.h process.h
            signals.h socket.h text.h thread_pool.h units.h
  LINKS fmt::fmt PkgConfig::libcrypto Threads::Threads)
add_subdirectory(archive)
