#pragma once

#include "derive/windows/blocks.hpp"

namespace ricci::windows {

/// Windows of one width, and the table that a statement reads them from, which nothing fills yet.
struct PendingTable {
  SummaryLine table;
  SummaryLine line;
  Slide slide;
};

/// A statement whose windows have become summaries.
struct WindowReader {
  Statement statement;
  Items ahead;  ///< to run before it
  std::vector<PendingTable> tables;
  bool is_map = false;  ///< it has fixed, independent loops and no reduction, and cannot fail
};

/// Puts readers in order with what fills their tables. Where it can, it cuts a reader's loop into the blocks of its
/// windows instead, along with the maps that follow it, so that the fuser can make one kernel of those and the
/// prefixes.
class WindowReaders {
 public:
  WindowReaders(ProgramBuilder& builder, Items& items) : builder_(builder), items_(items) {}

  void add(WindowReader reader);
  /// Appends those that it still holds to the items.
  void flush();

 private:
  [[nodiscard]] bool can_cut(const WindowReader& reader, const PendingTable& table) const;
  /// Fills the tables whose windows have another width, or move with another loop.
  void fill_others(WindowReader& reader, std::optional<std::pair<IndexId, std::int64_t>> kept);
  bool join(WindowReader& reader);
  [[nodiscard]] Statement cut(Statement statement, const BlockRange& range, const std::vector<WindowSummary>& windows);

  ProgramBuilder& builder_;
  Items& items_;
  std::vector<Statement> statements_;  ///< over the same loops, none of which reads another's target
  std::vector<PendingTable> tables_;   ///< of one width and mover
};

}  // namespace ricci::windows
