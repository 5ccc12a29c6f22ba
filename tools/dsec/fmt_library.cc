// The compiled part of fmt. Debian ships it only as a shared library, which would load libstdc++.
// With these definitions in the program, the linker needs neither library.
#include <fmt/format-inl.h>

template char fmt::detail::decimal_point_impl<char>(locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
// In fmt 10 alone, this template is compiled into the library too.
#if FMT_VERSION / 10000 == 10
template void fmt::detail::vformat_to(buffer<char>&, string_view, vformat_args<char>::type,
                                      locale_ref);
#endif
