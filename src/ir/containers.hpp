#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <type_traits>
#include <vector>

namespace ricci {

template <class Items, class T>
bool contains(const Items& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

template <class Items, class Test>
bool any_of(const Items& items, Test test) {
  return std::any_of(items.begin(), items.end(), test);
}

template <class Items, class Test>
bool all_of(const Items& items, Test test) {
  return std::all_of(items.begin(), items.end(), test);
}

template <class T>
void append(std::vector<T>& items, std::type_identity_t<std::vector<T>> more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

template <class Map>
std::optional<typename Map::mapped_type> look_up(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

/// One lambda for each alternative of a variant.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace ricci
