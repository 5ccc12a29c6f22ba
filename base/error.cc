#include "base/error.h"

#include <system_error>

namespace dsec {
namespace {

const char* Remedy(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
      return "; free some space there and try again";
    case EROFS:
      return "; choose a writable location";
    case EACCES:
      return "; check its owner and mode";
    case EMFILE:
      return "; raise the limit with ulimit -n";
    default:
      return "";
  }
}

}  // namespace

Error Error::Within(const std::string& context) const {
  return {kind_, context + ": " + what(), error_number_};
}

Error SystemError(int error_number, const std::string& operation) {
  return {error_number == ENOENT ? ErrorKind::kNotFound : ErrorKind::kFailed,
          fmt::format("{}: {}{}", operation, std::generic_category().message(error_number),
                      Remedy(error_number)),
          error_number};
}

}  // namespace dsec
