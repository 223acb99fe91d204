#pragma once

#include <span>

#include "ir/diagnostic.hpp"

// The pointers that a caller in C gives.

namespace ricci {

inline void require(const void* pointer, std::string_view what) {
  if (pointer == nullptr) throw Error(ErrorKind::value, concat(what, " is null"));
}

template <class T>
std::span<T> items(T* first, std::size_t count, std::string_view what) {
  if (count > 0) require(first, what);
  return {first, count};
}

}  // namespace ricci
