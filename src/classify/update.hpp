#pragma once

#include "classify/fold.hpp"
#include "ir/sizes.hpp"

namespace ricci {

/// How a statement's iterations meet. The first of these that fits counts.
enum class UpdateKind : std::uint8_t {
  independent,  ///< they do not
  overwrites,   ///< none reads the target, so the last write to each element wins
  adds,         ///< each adds an item to its element
  competes,     ///< each element keeps its least or greatest item, or some of its items' bits
  multiplies,   ///< each multiplies its element by an item
  rewrites,     ///< each reads its own element in any other way, and no other
  recurs,       ///< they read other elements, and write at subscripts that follow from the indices
  in_order,     ///< they read other elements, and data say where they write
};

struct Update {
  UpdateKind kind = UpdateKind::independent;
  std::vector<IndexId> independent;  ///< the loops whose iterations do not meet
  std::vector<ExprId> old;           ///< the loads of the element that is written
  std::optional<Fold> fold;          ///< for the three kinds that are folds
};

/// With sizes, more loops may be found to be independent.
[[nodiscard]] Update classify_update(Program& program, const Statement& statement, Sizes* sizes = nullptr);

/// The fold that the statement spells, whether or not its iterations meet.
[[nodiscard]] std::optional<Fold> fold_of(Program& program, const Statement& statement, const std::vector<ExprId>& old);

}  // namespace ricci
