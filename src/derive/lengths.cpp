#include "derive/lengths.hpp"

#include "ir/sequences.hpp"
#include "ir/tree.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

std::size_t position_of_count(const Program& program, std::size_t length) {
  const auto found = std::ranges::find(program.statements, program.lengths[length].count, &Statement::array);
  return found - program.statements.begin();
}

/// The length that is the whole shape of an array.
std::optional<std::size_t> length_of(const Program& program, ArrayId array) {
  const std::vector<ExprId>& shape = program.arrays[array].shape;
  const auto* const length = shape.size() == 1 ? program[shape[0]].as<Length>() : nullptr;
  return length ? std::optional(length->number) : std::nullopt;
}

/// Makes a map over a length one over `room`, with a filter. Returns false if it is no such map.
bool give_room(Program& program, Statement& statement, std::size_t length, ExprId room) {
  Exprs& exprs = program.exprs;
  if (statement.block || statement.loops.size() != 1) return false;
  const ExprId position = exprs.index(statement.loops[0].index);
  const ExprId extent = exprs.make(Length{length}, DType::int64);
  Range& range = program.indices[statement.loops[0].index].range;
  if (statement.subscripts[0] != position || range != exprs.range_to(extent)) return false;

  const Statement& count = program.statements[position_of_count(program, length)];
  const ExprId is_inside = is_position(exprs, position, extent);
  bool reads_it = false;
  bool is_light = true;
  Rewrite(program, nullptr, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = exprs[id];
    is_light = is_light && (!expr.as<Reduce>() || is_read(expr) || !contains(expr.free, statement.loops[0].index));
    if (!expr.as<Require>() || expr.operands[0] != is_inside) return id;
    reads_it = true;
    return expr.operands[1];
  })(statement);
  // The pass that finds a sequence's items counts them as well.
  const ExprId found =
      reads_it ? Substitution(program).rebind(count.value) : exprs.make(Load{count.array, count.result}, DType::int64);
  statement.filter = exprs.select(exprs.apply(Op::less, position, found), statement.filter, exprs.boolean(false));
  range.stop = room;
  return is_light;
}

}  // namespace

std::optional<Roomy> with_room(Program program) {
  const auto has_length = [&](ExprId id) { return !lengths_in(program, id).empty(); };
  std::vector<ExprId> rooms;
  for (std::size_t length = 0; length < program.lengths.size(); ++length) {
    const Expr& count = program[program.statements[position_of_count(program, length)].value];
    if (!count.as<Reduce>() || !program.is_fixed(index_of(count))) return std::nullopt;
    rooms.push_back(program.exprs.count(range_of(count, 0)));
  }
  for (Statement& statement : program.statements) {
    const auto length = length_of(program, statement.array);
    if (length && !give_room(program, statement, *length, rooms[*length])) return std::nullopt;
    const auto reads_elsewhere = [&](const Expr& expr) {
      const auto other = expr.as<Load>() ? length_of(program, expr.as<Load>()->array) : std::nullopt;
      return other && (other != length || expr.operands != statement.subscripts);
    };
    if (any_of(parts_of(program, statement),
               [&](ExprId id) { return has_length(id) || program.exprs.any_under(id, reads_elsewhere); }))
      return std::nullopt;
  }
  const auto has_such_range = [&](const Block& block) {
    const Range& range = program.indices[block.index].range;
    const auto is_cut = [&](ArrayId array) { return length_of(program, array).has_value(); };
    return any_of(std::array{range.start, range.stop},
                  [&](ExprId id) { return has_length(id) || any_of(arrays_read(program, id), is_cut); });
  };
  if (any_of(program.blocks, has_such_range) ||
      any_of(program.conditions, [&](const Condition& one) { return has_length(one.holds); }) ||
      any_of(program.arrays.ids(),
             [&](ArrayId id) { return !length_of(program, id) && any_of(program.arrays[id].shape, has_length); }))
    return std::nullopt;

  std::vector<std::optional<std::size_t>> lengths;
  for (const ArrayId result : program.results) lengths.push_back(length_of(program, result));
  for (const ArrayId id : program.arrays.ids()) {
    const auto length = length_of(program, id);
    if (!length) continue;
    program.arrays[id].shape = {rooms[*length]};
    program.arrays[id].definers.clear();
  }
  for (Counted& length : program.lengths) {
    program.results.push_back(length.count);
    length.value = 0;  // for indices that nothing binds any more
  }
  verify(program, "with_room");
  return Roomy{std::move(program), std::move(lengths)};
}

Program with_lengths(Program program, std::span<const std::int64_t> known) {
  for (std::size_t k = 0; k < program.lengths.size(); ++k) program.lengths[k].value = k < known.size() ? known[k] : 0;
  if (known.size() == program.lengths.size()) return program;
  const std::size_t last = position_of_count(program, known.size());
  program.results = {program.statements[last].array};
  program.statements.resize(last + 1);
  std::erase_if(program.blocks, [&](const Block& block) { return block.first > last; });
  for (ArrayInfo& array : program.arrays) {
    if (any_of(array.definers, [&](std::size_t definer) { return definer > last; })) array.definers.clear();
  }
  std::erase_if(program.conditions, [&](const Condition& condition) {
    return any_of(lengths_in(program, condition.holds), [&](std::size_t length) { return length >= known.size(); });
  });
  verify(program, "with_lengths");
  return program;
}

}  // namespace ricci
