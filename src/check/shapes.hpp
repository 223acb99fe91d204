#pragma once

#include "check/ranges.hpp"

namespace ricci {

/// Works out the shapes of the arrays that a program defines, from the statements that assign to them.
class Shapes {
 public:
  explicit Shapes(Program& program);

  [[nodiscard]] const Table<ArrayId, Progress>& progress() const { return progress_; }

  /// Before a statement that needs its target to exist: earlier statements must have written all of it.
  void close(ArrayId array);
  /// After the last of the program's statements so far, whose target has these accesses.
  void record(const std::vector<Access>& target, const std::map<IndexId, FullRange>& full_ranges);
  /// Sets every shape, or refuses an axis that nothing gives an extent.
  void finish();

 private:
  /// One more than the largest subscript that a statement assigns to.
  struct Reach {
    ExprId whole;
    ExprId cut;  ///< without an unwritten tail
  };
  struct Axis {
    std::vector<Reach> reaches;
    std::optional<Span> written_from_end;
    std::optional<Span> shortened;  ///< a subscript that stops early because of a shift, and sets the extent
    bool resolved = false;
  };
  using AxisId = std::pair<ArrayId, std::size_t>;

  void refuse_unclear_end(AxisId id) const;
  [[noreturn]] void refuse_unclear_shape(const Access& access) const;
  ExprId reach(const Statement& statement, const Access& access, const std::map<IndexId, FullRange>& full_ranges,
               bool cut);
  [[nodiscard]] bool fills_from_zero(const std::vector<Access>& target,
                                     const std::map<IndexId, FullRange>& full_ranges) const;
  [[nodiscard]] std::vector<AxisId> waits_for(ExprId size) const;
  [[nodiscard]] bool is_on_cycle(AxisId id) const;
  bool resolve(AxisId id, bool break_cycle);

  Program& program_;
  Table<ArrayId, Progress> progress_;
  Table<ArrayId, char> closed_;  ///< no later statement counts towards writing all of it
  std::map<AxisId, Axis> axes_;
};

/// For a statement whose bounds would decide the shape of its target, but are not the host's to know.
[[noreturn]] void refuse_shape_from_data(const Program& program, const Statement& statement);

}  // namespace ricci
