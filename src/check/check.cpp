#include "check/check.hpp"

#include "check/order.hpp"
#include "check/shapes.hpp"
#include "ir/dependence.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

class Checker {
 public:
  Checker(const syntax::Syntax& syntax, std::string_view cpp, Program& program)
      : syntax_(syntax),
        program_(program),
        resolved_(resolve(syntax, cpp, program)),
        types_(infer_types(resolved_, program)),
        builder_(syntax, resolved_, types_, program),
        shapes_(program) {}

  void run() {
    const auto& statements = resolved_.statements;
    for (std::size_t k = 0; k < statements.size(); ++k) {
      const auto block = statements[k].written->block;
      if (block && (k == 0 || statements[k - 1].written->block != block)) open_block(k, program_.blocks[*block]);
      if (statements[k].is_alias && !contains(program_.results, statements[k].array)) {
        builder_.build(statements[k].value);
      } else {
        add_statement(statements[k]);
      }
      if (block && (k + 1 == statements.size() || statements[k + 1].written->block != block))
        close_block(program_.blocks[*block]);
    }
    shapes_.finish();
  }

 private:
  void open_block(std::size_t first, Block& block) {
    program_.indices[block.index].range = builder_.range(resolved_.ranges[block.index].value(), true);
    block.first = program_.statements.size();
    const auto& statements = resolved_.statements;
    for (std::size_t k = first;
         k < statements.size() && statements[k].written->block == statements[first].written->block; ++k) {
      const ArrayId array = statements[k].array;
      if (any_of(block.state, [&](const Carried& known) { return known.array == array; })) continue;
      const VersionId initial = std::exchange(builder_.versions[array], program_.new_version());
      block.state.push_back({array, initial, builder_.versions[array], {}});
    }
  }

  void close_block(Block& block) {
    block.end = program_.statements.size();
    for (Carried& carried : block.state) carried.leaving = builder_.versions[carried.array];
  }

  void add_statement(const ResolvedStatement& resolved) {
    const syntax::Assignment& written = *resolved.written;
    const Term& target = resolved_[resolved.target];
    if (written.update || written.filter || any_of(target.operands, [&](TermId id) { return resolved_[id].data; }))
      shapes_.close(resolved.array);

    Statement statement;
    statement.array = resolved.array;
    statement.previous = builder_.versions[resolved.array];
    statement.result = builder_.versions[resolved.array] = program_.new_version();
    statement.block = written.block;
    statement.span = written.span;
    statement.target_span = target.span;

    builder_.begin_statement({});
    std::vector<Access> accesses = accesses_of(resolved_, resolved, builder_, program_.exprs);
    const std::map<IndexId, Origin> origins =
        infer_ranges(resolved_, resolved, accesses, shapes_.progress(), builder_, program_);
    builder_.begin_statement(bounded_subscripts(resolved));
    statement.filter = resolved.filter ? builder_.build(*resolved.filter) : program_.always;
    for (const TermId subscript : target.operands)
      statement.subscripts.push_back(builder_.integer(subscript, "subscript"));
    statement.value = builder_.stored_value(resolved);

    for (const IndexId index : resolved.loops) {
      const auto& range = resolved_.ranges[index];
      statement.loops.push_back({index, range && range->reversed});
    }
    const bool exact = written.in_order || any_of(statement.loops, [](const Loop& loop) { return loop.backward; });
    statement.must_not_collide = !written.update && !exact;
    if (exact) {
      static_cast<void>(uses_in(program_, statement));  // for its limit
    } else if (has_old_values(statement, origins)) {
      refuse_ambiguous_reads(program_, statement, syntax_.source);
    } else {
      for (const ExprId lag : order_recurrence(program_, statement)) {
        builder_.require(program_.exprs.apply(Op::less, program_.exprs.integer(0), lag),
                         {ErrorKind::value,
                          concat("the lag ", to_string(program_, lag), " of a recurrence must be positive"),
                          {written.span},
                          "it is {}; to run the other way, change the sign before it"},
                         {lag});
      }
    }

    program_.statements.push_back(std::move(statement));
    std::erase_if(accesses, [](const Access& access) { return !access.element.is_target; });
    shapes_.record(accesses, origins);
  }

  /// Those that `??` may take to be in bounds, because every iteration reads there. A reduction may have no item.
  std::multimap<ExprId, ExprId> bounded_subscripts(const ResolvedStatement& statement) {
    std::multimap<ExprId, ExprId> bounded;
    for (const TermId id : statement.elements) {
      const term::Element& element = *resolved_[id].as<term::Element>();
      if (element.guarding != Guarding::none || element.is_in_reduction) continue;
      for (std::size_t axis = 0; axis < resolved_[id].operands.size(); ++axis) {
        const TermId subscript = resolved_[id].operands[axis];
        if (resolved_[subscript].data ||
            !all_of(resolved_[subscript].free, [&](IndexId index) { return contains(statement.loops, index); }))
          continue;
        bounded.emplace(program_.arrays[element.array].shape[axis], builder_.integer(subscript, "subscript"));
      }
    }
    return bounded;
  }

  /// Whether the target is there already, rather than being defined by this statement but for its borders.
  bool has_old_values(const Statement& statement, const std::map<IndexId, Origin>& origins) const {
    const Progress progress = shapes_.progress()[statement.array];
    if (progress == Progress::exists) return true;
    if (progress != Progress::bulk && !any_of(origins, [](const auto& entry) { return entry.second.borrowed; }))
      return false;
    return !reads_elsewhere(program_, statement).empty() &&
           any_of(program_.arrays[statement.array].definers, [&](std::size_t earlier) {
             Prover prover(program_);
             return prover.possible(writes(prover, program_.statements[earlier], statement.subscripts));
           });
  }

  const syntax::Syntax& syntax_;
  Program& program_;
  Resolved resolved_;
  Table<TermId, Type> types_;
  Builder builder_;
  Shapes shapes_;
};

}  // namespace

Program check(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments, std::string_view cpp) {
  Program program;
  program.arguments = std::move(arguments);
  Checker(syntax, cpp, program).run();
  verify(program, "check");
  return program;
}

}  // namespace ricci
