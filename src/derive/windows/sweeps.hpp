#pragma once

#include "derive/windows/value.hpp"
#include "ir/tree.hpp"

namespace ricci::windows {

/// Summaries for each value of some indices, which all start from 0. Windows run along one of those.
struct SummaryLine {
  WindowMonoid monoid;
  WindowSummary summary;
  std::vector<IndexId> axes;
  std::size_t along = 0;
};

/// Writes the statements that summarise windows. None of them can fail.
class SweepWriter {
 public:
  /// They go to `items`, and stand where `like` does in the text.
  SweepWriter(ProgramBuilder& target, Items& items, const Statement& like)
      : builder(target), items_(&items), like_(&like) {}

  /// A new array with these axes, as a load at them.
  ExprId new_element(std::string name, DType type, const std::vector<IndexId>& axes);
  [[nodiscard]] Statement assignment(ExprId element, ExprId value, const std::vector<IndexId>& loops) const;
  void add(Item item) { items_->push_back(std::move(item)); }
  [[nodiscard]] WindowSummary at(WindowSummary summary, const Values& values);

  /// The summaries of single items, along the first slide. Items that a test of bounds guards, or that hold a
  /// reduction, are stored first, so that sweeps read only plain elements.
  SummaryLine line_of(const Window& window, const WindowItems& items, const std::vector<IndexId>& axes);
  /// The join of each item with all before it, from step `lead` on.
  WindowSummary prefixes(const SummaryLine& line, std::int64_t lead = 0) { return sweep(line, false, lead); }
  /// The join of each item with all after it.
  WindowSummary suffixes(const SummaryLine& line) { return sweep(line, true, 0); }

  ProgramBuilder& builder;

 private:
  WindowSummary sweep(const SummaryLine& line, bool is_backward, std::int64_t lead);

  Items* items_;
  const Statement* like_;
};

}  // namespace ricci::windows
