#include "derive/windows/readers.hpp"

namespace ricci::windows {
namespace {

std::set<ArrayId> arrays_behind(const Program& program, const std::vector<PendingTable>& tables) {
  std::set<ArrayId> arrays;
  for (const PendingTable& table : tables) {
    for (const ExprId value : table.line.summary) arrays.merge(arrays_read(program, value));
  }
  return arrays;
}

}  // namespace

void WindowReaders::add(WindowReader reader) {
  if (join(reader)) return;
  flush();
  const auto kept =
      std::ranges::find_if(reader.tables, [&](const PendingTable& table) { return can_cut(reader, table); });
  fill_others(reader, kept == reader.tables.end() ? std::nullopt
                                                  : std::optional(std::pair(kept->slide.mover, kept->slide.width)));
  std::ranges::move(reader.ahead, std::back_inserter(items_));
  tables_ = std::move(reader.tables);
  if (tables_.empty()) {
    items_.emplace_back(std::move(reader.statement));
  } else {
    statements_ = {std::move(reader.statement)};
  }
}

bool WindowReaders::can_cut(const WindowReader& reader, const PendingTable& table) const {
  const Slide& slide = table.slide;
  return reader.is_map && slide.shift == 1 && slide.dilation == 1 &&
         contains(indices_of(reader.statement.loops), slide.mover) &&
         builder_.sizes.steps(slide.mover).count == slide.starts;
}

void WindowReaders::fill_others(WindowReader& reader, std::optional<std::pair<IndexId, std::int64_t>> kept) {
  SweepWriter sweeps(builder_, reader.ahead, reader.statement);
  std::erase_if(reader.tables, [&](const PendingTable& table) {
    if (can_cut(reader, table) && std::pair(table.slide.mover, table.slide.width) == kept) return false;
    fill_table(sweeps, table.table, table.line, table.slide);
    return true;
  });
}

/// Leaves the reader as it is if it cannot be cut along with the others, or would gain nothing.
bool WindowReaders::join(WindowReader& reader) {
  Program& program = builder_.program;
  if (statements_.empty() || statements_.size() >= budget::partners || !reader.is_map) return false;
  const std::vector<Loop> loops = statements_[0].loops;
  if (reader.statement.loops.size() != loops.size()) return false;
  Values same;
  std::pair<IndexId, std::int64_t> kept = {{}, tables_[0].slide.width};
  for (std::size_t k = 0; k < loops.size(); ++k) {
    const IndexId own = reader.statement.loops[k].index;
    if (builder_.sizes.steps(own) != builder_.sizes.steps(loops[k].index)) return false;
    same[own] = builder_.exprs.index(loops[k].index);
    if (loops[k].index == tables_[0].slide.mover) kept.first = own;
  }
  Statement statement = reader.statement;
  Substitution(program, same).change_parts(statement);
  statement.loops = loops;

  bool gains = any_of(reader.tables, [&](const PendingTable& table) {
    return std::pair(table.slide.mover, table.slide.width) == kept;
  });
  changing_loads(program, [&](ExprId /*original*/, ExprId id) {
    const auto writer = std::ranges::find(statements_, program[id].as<Load>()->array, &Statement::array);
    const bool is_known = writer != statements_.end() && writer->subscripts == program[id].operands &&
                          builder_.exprs.is_true(writer->filter) && !is_half(program.arrays[writer->array].type);
    gains = gains || is_known;
    return is_known ? writer->value : id;
  })(statement);

  std::set<ArrayId> needed = arrays_behind(program, reader.tables);
  needed.merge(arrays_read(program, reader.ahead));
  const auto conflicts = [&](const Statement& earlier) {
    return earlier.array == statement.array || needed.contains(earlier.array) ||
           reads(program, statement, earlier.array) || reads(program, earlier, statement.array);
  };
  if (!gains || any_of(statements_, conflicts) || arrays_behind(program, tables_).contains(statement.array))
    return false;
  fill_others(reader, kept);
  std::ranges::move(reader.ahead, std::back_inserter(items_));
  std::ranges::move(reader.tables, std::back_inserter(tables_));
  statements_.push_back(std::move(statement));
  return true;
}

void WindowReaders::flush() {
  if (statements_.empty()) return;
  SweepWriter sweeps(builder_, items_, statements_[0]);
  std::vector<BlockedLine> lines;
  for (const PendingTable& table : tables_) lines.emplace_back(sweeps, table.line, table.slide);
  for (const BlockRange& range : block_ranges(builder_, tables_[0].slide)) {
    std::vector<WindowSummary> windows;
    for (const BlockedLine& line : lines) windows.push_back(line.windows(sweeps, range));
    for (const Statement& statement : statements_) items_.emplace_back(cut(statement, range, windows));
  }
  statements_.clear();
  tables_.clear();
}

Statement WindowReaders::cut(Statement statement, const BlockRange& range, const std::vector<WindowSummary>& windows) {
  Program& program = builder_.program;
  changing_loads(program, [&](ExprId /*original*/, ExprId id) {
    for (std::size_t k = 0; k < tables_.size(); ++k) {
      const SummaryLine& table = tables_[k].table;
      const auto found = std::ranges::find_if(
          table.summary, [&](ExprId element) { return program[element].node == program[id].node; });
      if (found == table.summary.end()) continue;
      Values rows;
      for (std::size_t axis = 0; axis < table.axes.size(); ++axis) rows[table.axes[axis]] = program[id].operands[axis];
      return substitute(program, windows[k][static_cast<std::size_t>(found - table.summary.begin())], rows);
    }
    return id;
  })(statement);

  const IndexId mover = tables_[0].slide.mover;
  const Steps steps = builder_.sizes.steps(mover);
  const ExprId value =
      Quantity(builder_.exprs, range.start) + builder_.exprs.given(std::min(steps.start, steps.last()));
  Substitution(program, {{mover, value}}).change_parts(statement);
  std::vector<Loop> loops;
  for (const Loop& loop : statement.loops) {
    for (const IndexId index : loop.index == mover ? range.loops : std::vector{loop.index}) loops.push_back({index});
  }
  statement.loops = std::move(loops);
  return statement;
}

}  // namespace ricci::windows
