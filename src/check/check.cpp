#include "check/check.hpp"

#include "check/ellipses.hpp"
#include "check/order.hpp"
#include "check/shapes.hpp"
#include "ir/dependence.hpp"
#include "ir/sequences.hpp"
#include "ir/verify.hpp"

namespace ricci {
namespace {

/// `z[0] = 1; at[k] = filter...; z[k+1] = at[k]` would need the length before it is counted.
void refuse_early_lengths(const Program& program) {
  for (std::size_t number = 0; number < program.lengths.size(); ++number) {
    for (const Statement& statement : program.statements) {
      if (statement.array == program.lengths[number].count) break;
      const ArrayInfo& array = program.arrays[statement.array];
      if (any_of(array.shape, [&](ExprId extent) { return lengths_in(program, extent).contains(number); }))
        refuse_length(program.lengths[number], concat("the shape of ", array.name, " needs it before it is counted"));
    }
  }
}

void refuse_deep_loops(const Program& program) {
  std::vector<int> depths;
  for (const Block& block : program.blocks) {
    depths.push_back((block.parent ? depths[*block.parent] : 0) + (block.is_branch ? 0 : 1));
    if (depths.back() > limits::nested_loops) {
      refuse(ErrorKind::value, concat("the nesting of loops is deeper than the limit of ", limits::nested_loops),
             {program.statements[block.first].span}, "the loops of a function count where it is called");
    }
  }
}

class Checker {
 public:
  Checker(const Flat& syntax, std::string_view cpp, Program& program)
      : syntax_(syntax),
        program_(program),
        resolved_(resolve(syntax, cpp, program)),
        types_(infer_types(resolved_, program)),
        builder_(syntax, resolved_, types_, program),
        shapes_(program) {}

  void run() {
    const auto& statements = resolved_.statements;
    for (std::size_t k = 0; k < statements.size(); ++k) {
      if (is_left_out(statements[k])) {
        builder_.build(statements[k].value);
        continue;
      }
      const std::vector<std::size_t> around = syntax_.blocks_around(*statements[k].written);
      while (!open_.empty() && !contains(around, open_.back())) close_block();
      while (open_.size() < around.size()) open_block(around[open_.size()], k);
      add_statement(statements[k]);
    }
    while (!open_.empty()) close_block();
    // A block with no statement still has an index.
    for (const std::optional<BlockHeader>& header : resolved_.blocks) {
      if (header) program_.indices[header->index].range = range_of(*header);
    }
    shapes_.finish();
    refuse_early_lengths(program_);
    inline_calls(program_, resolved_.calls);
    refuse_deep_loops(program_);
  }

 private:
  using Role = FlatAssignment::Role;

  [[nodiscard]] bool is_left_out(const ResolvedStatement& statement) const {
    return statement.is_alias && !contains(program_.results, statement.array);
  }

  Range range_of(const BlockHeader& header) { return builder_.range(resolved_.ranges[header.index].value(), true); }

  void open_block(std::size_t position, std::size_t first) {
    Block block{resolved_.blocks[position].value(), program_.statements.size(), 0, {}, block_};
    program_.indices[block.index].range = range_of(block);
    for (const ResolvedStatement& statement : std::span(resolved_.statements).subspan(first)) {
      if (!contains(syntax_.blocks_around(*statement.written), position)) break;
      const ArrayId array = statement.array;
      if (is_left_out(statement) || any_of(block.state, [&](const Carried& known) { return known.array == array; }))
        continue;
      const VersionId initial = std::exchange(builder_.versions[array], program_.new_version());
      block.state.push_back({array, initial, builder_.versions[array], {}});
    }
    open_.push_back(position);
    block_ = program_.blocks.size();
    program_.blocks.push_back(std::move(block));
  }

  void close_block() {
    Block& block = program_.blocks[block_.value()];
    block.end = program_.statements.size();
    for (Carried& carried : block.state) carried.leaving = builder_.versions[carried.array];
    open_.pop_back();
    block_ = block.parent;
  }

  void require_fixed_shape(const Statement& statement) const {
    if (!program_.are_fixed(statement.loops)) refuse_shape_from_data(program_, statement);
  }

  /// Of an array that is made again, or that takes another's place.
  void require_same_kind(const ResolvedStatement& resolved, const Statement& statement) {
    const ArrayInfo& array = program_.arrays[statement.array];
    if (const DType type = types_[resolved.value].dtype; resolved.written->role == Role::swap && type != array.type) {
      refuse(ErrorKind::type,
             concat(array.name, " is ", name_of(array.type), ", and cannot change places with an array of ",
                    name_of(type)),
             {statement.span});
    }
    for (std::size_t axis = 0; axis < statement.loops.size(); ++axis) {
      const IndexId index = statement.loops[axis].index;
      const ExprId count = program_.exprs.apply(Op::max, program_.indices[index].range.stop, program_.exprs.integer(0));
      builder_.require(program_.exprs.apply(Op::equal, count, array.shape[axis]),
                       {ErrorKind::value,
                        concat(array.name, " cannot change its shape"),
                        {statement.span},
                        concat("its axis ", axis, " has extent {}, and this gives it {}")},
                       {array.shape[axis], count});
    }
  }

  void add_statement(const ResolvedStatement& resolved) {
    const FlatAssignment& written = *resolved.written;
    const Term& target = resolved_[resolved.target];
    if (written.update || written.filter || any_of(target.operands, [&](TermId id) { return resolved_[id].data; }))
      shapes_.close(resolved.array);

    Statement statement;
    statement.array = resolved.array;
    statement.previous = builder_.versions[resolved.array];
    statement.result = builder_.versions[resolved.array] = program_.new_version();
    statement.block = block_;
    statement.span = written.span;
    statement.target_span = target.span;

    builder_.begin_statement({});
    std::vector<Access> accesses = accesses_of(resolved_, resolved, builder_, program_.exprs);
    const std::map<IndexId, FullRange> full_ranges =
        infer_ranges(resolved_, resolved, accesses, shapes_.progress(), builder_, program_);
    for (const IndexId index : resolved.loops) {
      if (!full_ranges.contains(index))
        program_.indices[index].range = builder_.range(resolved_.ranges[index].value(), false);
    }
    builder_.begin_statement(bounded_subscripts(resolved));
    statement.filter = resolved.filter ? builder_.build(*resolved.filter) : program_.always;
    for (const TermId subscript : target.operands)
      statement.subscripts.push_back(builder_.subscript(subscript, statement.array, statement.subscripts.size()));
    statement.value = builder_.stored_value(resolved);

    for (const IndexId index : resolved.loops) {
      const auto& range = resolved_.ranges[index];
      statement.loops.push_back({index, range && range->reversed});
    }
    const bool exact = written.in_order || any_of(statement.loops, [](const Loop& loop) { return loop.backward; });
    statement.must_not_collide = !written.update && !exact;
    if (exact) {
      static_cast<void>(uses_in(program_, statement));  // for its limit
    } else if (has_old_values(statement, full_ranges)) {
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

    for (const auto& [length, count] : std::exchange(builder_.counts, {}))
      add_count(program_.lengths[length], count, statement);
    const bool is_whole = written.role == Role::whole || written.role == Role::typed || written.role == Role::swap;
    program_.statements.push_back(std::move(statement));
    if (is_whole) require_fixed_shape(program_.statements.back());
    std::erase_if(accesses, [](const Access& access) { return !access.element.is_target; });
    shapes_.record(accesses, full_ranges);
    if (is_whole) require_same_kind(resolved, program_.statements.back());
  }

  void add_count(Counted& length, ExprId count, const Statement& reader) {
    if (block_) refuse_length(length, "a statement in a block cannot have such a length");
    if (!program_[count].free.empty()) refuse_length(length, "each row would have a length of its own");
    Statement statement;
    statement.array = length.count =
        program_.arrays.add({"the length", DType::int64, std::nullopt, {}, {}, length.span});
    statement.previous = program_.new_version();
    statement.result = program_.new_version();
    statement.value = count;
    statement.filter = program_.always;
    statement.span = reader.span;
    statement.target_span = reader.target_span;
    program_.statements.push_back(std::move(statement));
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
        bounded.emplace(program_.arrays[element.array].shape[axis], builder_.position(subscript, "subscript"));
      }
    }
    return bounded;
  }

  /// Whether the target is there already, rather than being defined by this statement but for its borders.
  bool has_old_values(const Statement& statement, const std::map<IndexId, FullRange>& full_ranges) const {
    const Progress progress = shapes_.progress()[statement.array];
    if (progress == Progress::exists) return true;
    if (progress != Progress::bulk && !any_of(full_ranges, [](const auto& entry) { return entry.second.borrowed; }))
      return false;
    return !reads_elsewhere(program_, statement).empty() &&
           any_of(program_.arrays[statement.array].definers, [&](std::size_t earlier) {
             Prover prover(program_);
             return prover.possible(writes(prover, program_.statements[earlier], statement.subscripts));
           });
  }

  const Flat& syntax_;
  Program& program_;
  Resolved resolved_;
  Table<TermId, Type> types_;
  ExprBuilder builder_;
  Shapes shapes_;
  std::vector<std::size_t> open_;  ///< the flat blocks around the statement
  std::optional<std::size_t> block_;
};

}  // namespace

Program check(const syntax::Syntax& syntax, std::vector<ArgumentType> arguments, std::string_view cpp) {
  Program program;
  program.arguments = std::move(arguments);
  program.origin = syntax.origin;
  program.is_python = syntax.dialect == syntax::Dialect::python;
  const std::optional<LeadingAxes> leading = find_leading_axes(syntax, program);
  const Flat flat = leading ? flatten(expand_ellipses(syntax, *leading), program.arguments, cpp)
                            : flatten(syntax, program.arguments, cpp);
  Checker checker(flat, cpp, program);
  if (leading) require_same_extents(*leading, program);
  checker.run();
  verify(program, "check");
  return program;
}

}  // namespace ricci
