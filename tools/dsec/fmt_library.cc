// The compiled part of fmt. Debian ships it only as a shared library, which would load libstdc++.
// With these definitions at hand the linker leaves both out.
#include <fmt/format-inl.h>

template char fmt::detail::decimal_point_impl<char>(locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
