#include "ir/program.hpp"

namespace ricci {

std::vector<IndexId> indices_of(const std::vector<Loop>& loops) {
  std::vector<IndexId> indices;
  for (const Loop& loop : loops) indices.push_back(loop.index);
  return indices;
}

std::vector<Loop> loops_over(const std::vector<IndexId>& indices) {
  std::vector<Loop> loops;
  for (const IndexId index : indices) loops.push_back({index});
  return loops;
}

void refuse_length(const Counted& length, std::string_view reason) {
  refuse(ErrorKind::value, concat("data decide the length of this sequence, and ", reason), {length.span},
         concat("give it a fixed size, and a value for what lies beyond its end: ...[", length.index, "] ?? -1 for ",
                length.index, " in range(room)"));
}

IndexId Program::add_twin(IndexId index, const Range& range, bool steps_block) {
  Index twin = indices[index];
  twin.range = range;
  twin.steps_block = steps_block;
  return indices.add(std::move(twin));
}

std::vector<std::size_t> blocks_around(const Program& program, const Statement& statement) {
  std::vector<std::size_t> around;
  for (auto block = statement.block; block; block = program.blocks[*block].parent)
    around.insert(around.begin(), *block);
  return around;
}

std::vector<Loop> loops_with_blocks(const Program& program, const Statement& statement) {
  std::vector<Loop> loops;
  for (const std::size_t block : blocks_around(program, statement)) loops.push_back({program.blocks[block].index});
  append(loops, statement.loops);
  return loops;
}

bool is_in_tree(const Program& program, const Statement& statement) {
  if (!statement.block) return false;
  const std::size_t block = blocks_around(program, statement)[0];
  const Block& own = program.blocks[block];
  return own.condition || own.runner != Runner::host || !program.is_fixed(own.index) ||
         (block + 1 < program.blocks.size() && program.blocks[block + 1].parent == block);
}

bool has_trees(const Program& program) {
  return any_of(program.statements, [&](const Statement& statement) { return is_in_tree(program, statement); });
}

std::vector<ExprId> parts_of(const Program& program, const Statement& statement) {
  std::vector<ExprId> parts;
  for (const Loop& loop : statement.loops)
    parts.insert(parts.end(), {program.indices[loop.index].range.start, program.indices[loop.index].range.stop});
  parts.insert(parts.end(), {statement.filter, statement.value});
  append(parts, statement.subscripts);
  return parts;
}

bool reads(const Program& program, const Statement& statement, ArrayId array) {
  return any_of(parts_of(program, statement), [&](ExprId id) { return program.exprs.reads(id, array); });
}

std::optional<ExprId> unwrapped(const Program& program, ExprId subscript) {
  const Expr& expr = program[subscript];
  if (!program.is_python || !expr.as<Select>()) return std::nullopt;
  const Expr& test = program[expr.operands[0]];
  const bool fits =
      test.is(Op::less) && test.operands[0] == expr.operands[2] && program.exprs.integer_of(test.operands[1]) == 0;
  return fits ? std::optional(expr.operands[2]) : std::nullopt;
}

ExprId make_reduce(Program& program, Reduce reduce, ExprId body, ExprId filter, Span span,
                   std::optional<ExprId> position) {
  std::vector<ExprId> operands = {body, filter};
  for (const IndexId index : reduce.indices) {
    const Range& range = program.indices[index].range;
    operands.insert(operands.end(), {range.start, range.stop, range.step});
  }
  if (position) operands.push_back(*position);
  const DType type = gives_index(reduce.reducer) ? DType::int64 : program[body].type;
  return program.exprs.make(std::move(reduce), type, std::move(operands), span);
}

}  // namespace ricci
