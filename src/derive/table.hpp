#pragma once

#include "check/bind.hpp"
#include "ir/program_builder.hpp"
#include "ir/uses.hpp"

namespace ricci {

/// A place where a statement evaluates a reduction.
struct Occurrence {
  std::size_t statement;
  Use use;
  Values values{};  ///< of the free indices of a table's reduction, at which that is this one
};

/// Moves reductions of a checked program into statements of their own. See tabulate.hpp.
class Tables {
 public:
  Tables(ProgramBuilder& builder, const Binding& binding);

  /// In the statements that run, in order.
  [[nodiscard]] std::vector<Occurrence> occurrences() const;
  /// Makes the occurrences, which are in order, read a table of `reduction`. Returns false, having changed no
  /// statement, if it cannot be computed ahead, or would be much larger than they need.
  bool add(ExprId reduction, const std::vector<Occurrence>& readers);

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] bool can_fail(std::size_t statement) const { return states_[statement] == State::can_fail; }
  /// Whether it reads anything that the statement's block writes.
  [[nodiscard]] bool reads_block(const Statement& statement, ExprId id) const;

 private:
  enum class State : std::uint8_t { idle, runs, can_fail };
  /// Where a table is computed, and for which values of its reduction's free indices.
  struct Layout {
    std::size_t position;
    std::optional<std::size_t> block;
    std::map<IndexId, Interval> axes;
  };

  std::optional<Layout> lay_out(ExprId reduction, const std::vector<Occurrence>& readers);
  void clip(Layout& layout, ExprId reduction);

  bool pays(const Layout& layout, ExprId reduction, const std::vector<Occurrence>& readers);
  bool needs_all(const Layout& layout, const Occurrence& reader);
  Statement table_of(std::string name, ExprId value, const Layout& layout);
  void give_array(Statement& table, std::string name);
  ExprId read(const Statement& table, const Layout& layout, const Values& values);
  void insert(std::size_t position, Statement table);

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  std::vector<State> states_;  ///< of the statements
  std::size_t count_ = 0;
};

}  // namespace ricci
