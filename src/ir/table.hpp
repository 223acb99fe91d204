#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "ir/containers.hpp"

namespace ricci {

/// A vector whose entries are named by the typed id `Id`.
template <class Id, class T, class Items = std::vector<T>>
class Table {
 public:
  Table() = default;
  explicit Table(std::size_t size, const T& value = {}) : items_(size, value) {}

  Id add(T item) {
    items_.push_back(std::move(item));
    return static_cast<Id>(items_.size() - 1);
  }
  T& operator[](Id id) { return items_[static_cast<std::size_t>(id)]; }
  const T& operator[](Id id) const { return items_[static_cast<std::size_t>(id)]; }
  [[nodiscard]] std::size_t size() const { return items_.size(); }
  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }
  [[nodiscard]] auto begin() { return items_.begin(); }
  [[nodiscard]] auto end() { return items_.end(); }

  [[nodiscard]] std::vector<Id> ids() const {
    std::vector<Id> all(items_.size());
    for (std::size_t k = 0; k < all.size(); ++k) all[k] = static_cast<Id>(k);
    return all;
  }

 private:
  Items items_;
};

}  // namespace ricci
