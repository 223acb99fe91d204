#pragma once

#include "classify/fold.hpp"
#include "gradient/flows.hpp"

namespace ricci {

/// How a statement's iterations meet, which decides how it is undone.
struct Manner {
  enum class Kind : std::uint8_t {
    apart,       ///< they do not
    adds,        ///< each adds an item to its element
    overwrites,  ///< the last write to each element wins
    competes,    ///< each element keeps its least or greatest item
    recurs,      ///< each writes an element of its own, and reads others at affine subscripts
    in_order,    ///< any other way
  };
  Kind kind;
  std::optional<Fold> fold{};
};

[[nodiscard]] Manner manner_of(Workbench& bench, const Statement& statement);

/// Whether the statement writes this element; with `before`, in an iteration that comes before the current one.
/// None unless that follows from the element's subscripts and formulas alone.
[[nodiscard]] std::optional<ExprId> is_written_by(Workbench& bench, const Statement& statement,
                                                  const std::vector<ExprId>& element, bool before);

/// The same statement, but neither `in_order` nor a recurrence that data filters. Its outer loops become a block where
/// that is needed, and it is refused if it is in one already.
[[nodiscard]] Statement with_simple_manner(Workbench& bench, const Statement& written);

}  // namespace ricci
