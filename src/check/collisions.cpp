#include "check/writes.hpp"

#include "ir/dependence.hpp"

namespace ricci {

void refuse_collisions(const Program& program, Sizes& sizes, const Binding& binding, const Statement& statement) {
  // Iterations that differ in an index that is a whole subscript, or that data depends on, do not collide by formula.
  std::vector<Loop> apart;
  std::vector<Loop> suspect;
  for (const Loop& loop : statement.loops) {
    const bool separates = any_of(statement.subscripts, [&](ExprId id) {
      return contains(program[id].free, loop.index) && (program[id].as<IndexValue>() || !program[id].formula);
    });
    (separates || binding.counts[loop.index] == 1 ? apart : suspect).push_back(loop);
  }
  if (suspect.empty()) return;
  Prover prover(program, &sizes);
  if (!prover.possible(comes_later(prover, program, suspect) && agree_on(prover, apart) &&
                       writes(prover, statement, statement.subscripts) && prover.holds(statement.filter, true))) {
    return;
  }

  const ArrayInfo& array = program.arrays[statement.array];
  const std::vector<std::int64_t>& shape = binding.shapes[statement.array];
  // Where the host cannot run the loops, the last write wins, as it does where data make writes collide.
  std::vector<Loop> steps = loops_with_blocks(program, statement);
  std::erase_if(steps, [&](const Loop& loop) { return program.is_endless(loop.index); });
  if (!all_of(steps, [&](const Loop& loop) { return program.has_formula_range(loop.index); })) return;
  steps.resize(steps.size() - statement.loops.size());
  if (program.has_ragged_loop(statement)) {
    if (!program.are_formulas(statement.subscripts)) return;
    suspect = statement.loops;
    apart.clear();
  }
  apart.insert(apart.begin(), steps.begin(), steps.end());
  sizes.for_each_iteration(apart, [&] {
    PositionSet written;
    return sizes.for_each_iteration(suspect, [&] {
      if (program[statement.filter].formula && !to_bool(sizes.value(statement.filter))) return true;
      std::uint64_t position = 0;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (!program[statement.subscripts[axis]].formula) continue;
        const std::int64_t subscript = sizes.integer(statement.subscripts[axis]);
        if (subscript < 0 || subscript >= shape[axis]) return true;
        position = position * shape[axis] + subscript;
      }
      if (written.insert(position)) return true;
      const std::string element = join(statement.subscripts, ", ", [&](ExprId id) {
        return program[id].formula ? concat(sizes.integer(id) + program.origin) : position_text(program, id);
      });
      refuse(ErrorKind::value,
             concat("this statement assigns to ", array.name, element.empty() ? "" : concat("[", element, "]"),
                    " more than once"),
             {statement.target_span},
             "to add the values up, write +=; to keep the last, end the statement with: in order");
    });
  });
}

}  // namespace ricci
