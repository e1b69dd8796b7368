#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

/// Lists a struct's members, once for all codecs. It does not compile if one is missing.
#define PROFRUN_FIELDS(...)                                                                    \
  friend struct ::profrun::sys::FieldAccess;                                                   \
  static constexpr std::string_view field_list() { return #__VA_ARGS__; }                      \
  static void check_field_count(auto& whole) { [[maybe_unused]] auto& [__VA_ARGS__] = whole; } \
  auto tie_fields() {                                                                          \
    check_field_count(*this);                                                                  \
    return std::tie(__VA_ARGS__);                                                              \
  }

namespace profrun::sys {

/// Reaches a list that is private.
struct FieldAccess {
  template <typename Struct>
  static constexpr auto list() -> decltype(Struct::field_list()) {
    return Struct::field_list();
  }
  template <typename Struct>
  static auto tie(Struct& value) {
    return value.tie_fields();
  }
};

template <typename Struct>
concept HasFields = requires { FieldAccess::list<Struct>(); };

template <HasFields Struct>
inline constexpr auto field_names = [] {
  std::string_view list = FieldAccess::list<Struct>();
  std::array<std::string_view, std::ranges::count(FieldAccess::list<Struct>(), ',') + 1> names;
  for (std::string_view& name : names) {
    name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(name.size() + 2, list.size()));
  }
  return names;
}();

/// Calls `visit(name, member)` for each member, in the order of the list.
template <HasFields Struct, typename Visit>
void for_each_field(Struct& value, const Visit& visit) {
  size_t index = 0;
  std::apply([&](auto&... member) { (visit(field_names<Struct>[index++], member), ...); },
             FieldAccess::tie(value));
}

template <HasFields Struct, typename Visit>
void for_each_field(const Struct& value, const Visit& visit) {
  for_each_field(const_cast<Struct&>(value),
                 [&](std::string_view name, const auto& member) { visit(name, member); });
}

}  // namespace profrun::sys
