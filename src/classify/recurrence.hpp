#pragma once

#include <optional>
#include <set>
#include <vector>

#include "classify/region.hpp"
#include "tuning/tuning.hpp"

namespace ricci {

/// A region as `state' = f(state, inputs)` for each of its rows, with its other indices written out.
struct Recurrence {
  /// A value that one step leaves for the next.
  struct Held {
    ExprId load;   ///< stands for it in the steps
    ExprId start;  ///< its value before a row's first step
  };
  /// An input that an earlier step has read, or that is the same at all steps.
  struct Recent {
    ExprId load;
    ExprId next;
  };
  struct Store {
    ArrayId array;
    std::vector<ExprId> subscripts;
    bool once;  ///< it is the same element at every step, so only the last step stores it
  };
  /// A held value that only folds items, and where the last step would store it.
  struct Total {
    Op op;
    Store store;
  };
  struct Transition {
    std::vector<ExprId> values;     ///< of the statements, in order
    std::vector<ExprId> next;       ///< for each held value
    std::vector<ExprId> stored;     ///< for each store
    std::optional<ExprId> fails{};  ///< whether it does, where only the steps can tell
  };

  Loop time{};
  std::vector<IndexId> rows;
  std::int64_t lanes = 1;  ///< of the last of those, if it is no row but its lanes: see graph/lanes.hpp
  std::vector<Held> held;
  std::vector<Total> totals;  ///< for the last of those, if they are set apart: see totals.hpp
  std::vector<Recent> recent;
  std::vector<Store> stores;
  Transition edge;    ///< holds for every step
  Transition steady;  ///< holds from step `head` on, with the conditions that only tell the first steps apart settled
  std::int64_t head = 0;
  std::set<ArrayId> rereads;  ///< the targets whose old values it reads and then overwrites

  /// How many values are held, but for the totals.
  [[nodiscard]] std::size_t order() const { return held.size() - totals.size(); }
  /// The loads that stand for those.
  [[nodiscard]] std::vector<ExprId> state() const {
    std::vector<ExprId> loads;
    for (std::size_t k = 0; k < order(); ++k) loads.push_back(held[k].load);
    return loads;
  }
  /// What a steady step leaves in those.
  [[nodiscard]] std::vector<ExprId> next_state() const {
    return {steady.next.begin(), steady.next.begin() + static_cast<std::ptrdiff_t>(order())};
  }
};

struct RecurrenceOptions {
  std::optional<IndexId> outer{};          ///< an index that stays the same throughout
  std::int64_t room = budget::step_items;  ///< the most iterations of a statement or a reduction to write out
  std::size_t most_stores = budget::step_stores;
  bool notes_faults = false;  ///< each transition says whether it fails
};

/// None if the region reads its targets in any other way, or is too large once written out. Elements of arrays that are
/// not in `kept` are not stored. Adds to the program's expressions.
[[nodiscard]] std::optional<Recurrence> find_recurrence(Program& program, Sizes& sizes, const Region& region, Loop time,
                                                        const std::vector<Row>& rows, const std::set<ArrayId>& kept,
                                                        const RecurrenceOptions& options = {});

/// A statement like this one, with no subscripts, that evaluates all that the recurrence's steps do.
[[nodiscard]] Statement as_statement(Program& program, Statement like, const Recurrence& recurrence);

}  // namespace ricci
