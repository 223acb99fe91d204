#pragma once

#include <bitset>
#include <unordered_map>

#include "check/bind.hpp"

// Which elements a call's statements write. Each question is answered by a proof where there is one, and otherwise by
// running the loops' subscripts on the host.

namespace ricci {

/// Refuses a statement whose subscripts' formula writes an element twice.
void refuse_collisions(const Program& program, Sizes& sizes, const Binding& binding, const Statement& statement);

/// Refuses a new array that is left with an unwritten element, or of which one is read.
void refuse_unwritten(const Program& program, Sizes& sizes, const Binding& binding);

/// A set of positions, in memory that follows the number of its members.
class PositionSet {
 public:
  /// Returns whether the position is new.
  bool insert(std::uint64_t position) {
    auto bit = pages_[position / page][position % page];
    const bool fresh = !bit;
    bit = true;
    size_ += fresh ? 1 : 0;
    return fresh;
  }
  [[nodiscard]] bool contains(std::uint64_t position) const {
    const auto found = pages_.find(position / page);
    return found != pages_.end() && found->second[position % page];
  }
  [[nodiscard]] std::int64_t size() const { return size_; }

 private:
  static constexpr std::size_t page = 256;
  std::unordered_map<std::uint64_t, std::bitset<page>> pages_;
  std::int64_t size_ = 0;
};

}  // namespace ricci
