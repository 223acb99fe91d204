#pragma once

#include "check/bind.hpp"
#include "ir/program_builder.hpp"
#include "ir/tree.hpp"

namespace ricci::slabs {

/// The axis of each array that is cut.
using Axes = std::map<ArrayId, std::size_t>;

/// A statement, or a part of one, and what a slab does for it.
struct Piece {
  enum class Kind : std::uint8_t {
    whole,  ///< reads no table, and runs between passes
    table,  ///< gives a table's elements, in each pass that reads them
    slice,  ///< writes the slab's part of an array
    fold,   ///< joins the slab's items to a total. The statement's value and filter are those of an item
    pick    ///< reads an element of a table, if the slab has it and the filter holds
  };

  Kind kind = Kind::whole;
  Statement statement;
  std::optional<IndexId> cut{};  ///< runs along the axis, and is the subscript there of each table that it reads
  Reduce reduce{};               ///< of a fold
  bool can_fail = false;
  std::size_t pass = 0;  ///< the first that can take it, or that a whole one comes before
  /// For a sum of exponentials: the maximum that they are shifted by, which is still rising in their pass.
  struct Shift {
    ArrayId maximum{};
    ExprId value{};
  };
  std::optional<Shift> shift{};

  /// Of a slice's target.
  [[nodiscard]] std::size_t axis(Exprs& exprs) const {
    return static_cast<std::size_t>(std::ranges::find(statement.subscripts, exprs.index(cut.value())) -
                                    statement.subscripts.begin());
  }
};

/// A program whose largest arrays, its *tables*, are cut along one axis.
struct Pieces {
  std::int64_t extent = 0;
  Axes tables;
  Items before;
  std::vector<Piece> all;  ///< each after those that it reads
  Items after;

  /// What one pass runs, in order: its own pieces, and the tables that those read.
  [[nodiscard]] std::vector<const Piece*> in_pass(const Program& program, std::size_t pass) const;
  [[nodiscard]] std::size_t last_pass() const;
};

/// The largest array that the caller never sees.
[[nodiscard]] std::optional<ArrayId> largest_table(const Program& program, const Binding& binding);

/// Takes all that reads a table out of the statements that are no loop along the axis, and out of those that can fail,
/// which then fail as before. `axis` is one of the largest table's. None if the program needs a whole table at once.
[[nodiscard]] std::optional<Pieces> find_pieces(ProgramBuilder& builder, const Binding& binding, std::size_t axis);

}  // namespace ricci::slabs
