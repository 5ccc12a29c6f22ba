// The compiled part of fmt. Debian ships it only as a shared library, which would load libstdc++.
// With these definitions in the program, the linker needs neither library.
#include <fmt/format-inl.h>

template char fmt::detail::decimal_point_impl<char>(locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
