#include "builder/tar/archive_reader.h"

#include <utility>

#include "base/error.h"

namespace dsec {
namespace {

void FailAsDamaged(const Archive::Problem& problem) {
  const std::string_view reason = problem.reason;
  // We stay in the C locale, where libarchive gives this warning for a name that is not ASCII and
  // keeps the name's bytes. In a UTF-8 locale it would normalise the name instead.
  if (problem.is_warning && reason.find("can't be converted") != std::string_view::npos) return;
  if (reason.starts_with("Unrecognized archive format")) {
    Fail(ErrorKind::kDamaged,
         "it is not a tar, or its start is damaged; give a directory, or a tar, compressed or not");
  }
  Fail(ErrorKind::kDamaged, "the archive is damaged or cut short ({}); make or copy it again",
       reason);
}

}  // namespace

ArchiveReader::ArchiveReader(ByteStream input, void (*configure)(archive*))
    : ArchiveInput(std::move(input), configure, FailAsDamaged) {}

}  // namespace dsec
