#include "fuse/lift.hpp"

#include "fuse/early_checks.hpp"
#include "fuse/short_reductions.hpp"
#include "fuse/tuples.hpp"
#include "graph/extents.hpp"
#include "graph/hazards.hpp"
#include "graph/reading.hpp"
#include "graph/rules.hpp"
#include "graph/shape.hpp"
#include "graph/steps.hpp"

namespace ricci {
namespace {

Reads reads_in(const PlanBuilder& builder, const Statement& statement) {
  if (builder.request.binding.can_fail[statement.origin] || builder.tuning.plain != 0) return Reads::as_written;
  return builder.program.is_trusted && !hazards_of(builder, statement).empty() ? Reads::speculative : Reads::safe;
}

/// Whether updates that fold may meet in any order.
bool is_folding(const PlanBuilder& builder, const Statement& statement, const Form& form) {
  const auto* const scatter = std::get_if<Scatter>(&form.kind);
  return scatter && scatter->fold && may_reorder(builder, statement, *scatter) &&
         fixed_count(builder, indices_of(statement.loops));
}

/// Any statement but a nest.
Group operation_of(PlanBuilder& builder, const Statement& statement, const Form& form, Reads reads) {
  Group group{.statements = {statement}, .reads = reads, .origin = statement.origin};
  if (reads == Reads::as_written) group.written = {statement};
  if (is_folding(builder, statement, form)) group.kind = Group::Kind::scatter;
  if (std::holds_alternative<Recurrent>(form.kind) || std::holds_alternative<PlainLoop>(form.kind)) {
    const std::vector<Row> rows = find_rows(builder.program, builder.request.sizes, {&statement});
    const std::vector<Loop> serial = serial_loops(statement, rows, form.independent);
    if (!serial.empty() && !builder.program.has_ragged_loop(statement)) group.time = serial[0];
  }
  return group;
}

/// Drops what is evaluated only for its faults. A function's arguments stay ahead of its branches, which share them.
ExprId without_checks(PlanBuilder& builder, ExprId root, Reads reads) {
  std::set<ExprId> branching;
  return Rewrite(builder.program, nullptr, [&](ExprId /*original*/, ExprId id) {
    const Expr& expr = builder.program[id];
    if ((expr.as<Sequence>() && !branching.contains(expr.operands.back())) ||
        (expr.as<Require>() && reads == Reads::safe))
      return expr.operands.back();
    if (expr.as<Select>() || any_of(expr.operands, [&](ExprId part) { return branching.contains(part); }))
      branching.insert(id);
    return id;
  })(root);
}

Group lift_block(PlanBuilder& builder, std::span<const Statement> body, IndexId index) {
  Group block{.kind = Group::Kind::block,
              .statements = {body.begin(), body.end()},
              .origin = body[0].origin,
              .time = Loop{index}};
  for (const Statement& statement : body) {
    const Reads own = reads_in(builder, statement);
    block.reads = own == Reads::as_written ? own : weaker(block.reads, own);
  }
  if (block.reads == Reads::as_written) block.written = block.statements;
  builder.reads = Reads::safe;
  for (Statement& statement : block.statements) {
    const double work = work_of(builder, statement) * static_cast<double>(builder.count(index));
    if (!block.can_fail() && work >= static_cast<double>(builder.tuning.special_work))
      statement = rewrite(builder.request.rewrites.step, builder, statement);
  }
  return block;
}

Group lift_tree(PlanBuilder& builder, const std::vector<Statement>& statements, const Item& item) {
  Group tree{.kind = Group::Kind::tree, .statements = statements, .origin = statements[0].origin, .tree = item};
  if (any_of(statements,
             [&](const Statement& statement) { return reads_in(builder, statement) == Reads::as_written; })) {
    tree.reads = Reads::as_written;
    tree.written = statements;
  }
  return tree;
}

bool reads_sequence(const Program& program, const Statement& statement) {
  const sequences::Readers shared = shared_in(program, {&statement, 1});
  return !shared.reads.empty() || !shared.lengths.empty();
}

Group as_it_is(PlanBuilder& builder, const Statement& statement, Reads reads) {
  builder.reads = Reads::safe;
  if (reads != Reads::as_written && reads_sequence(builder.program, statement))
    return {.kind = Group::Kind::sequence, .statements = {statement}, .reads = reads, .origin = statement.origin};
  const Form form = form_of(builder, statement);
  Group group = operation_of(builder, statement, form, reads);
  const auto* const pointwise = std::get_if<Pointwise>(&form.kind);
  if (group.can_fail() || !pointwise || pointwise->statement.value != statement.value ||
      !is_nest(builder, statement, *pointwise))
    return group;
  Group nest = group;
  nest.kind = Group::Kind::nest;
  return estimate(builder, nest).cost < HUGE_VAL ? nest : group;
}

class Lifter {
 public:
  explicit Lifter(PlanBuilder& builder) : builder_(builder), program_(builder.program) {}

  void add(const Statement& statement, Reads reads) {
    builder_.statement = statement.origin;
    if (builder_.tuning.plain != 0)
      return graph.push_back(
          {.statements = {statement}, .reads = reads, .origin = statement.origin, .written = {statement}});
    if (reads_sequence(program_, statement)) return graph.push_back(as_it_is(builder_, statement, reads));
    Statement rest = without_probes(program_, statement);
    if (reads == Reads::as_written) {
      const Form form = form_of(builder_, statement);
      const bool has_probes =
          rest.value != statement.value || rest.filter != statement.filter || rest.subscripts != statement.subscripts;
      if (!can_check_ahead(builder_, statement) || !(has_probes || gains_by_early_check(builder_, statement, form)))
        return graph.push_back(operation_of(builder_, statement, form, reads));
      graph.push_back(check_of(builder_, statement));
      reads = after_a_check(builder_);
    }
    if (auto nest = as_nest(builder_, rest, form_of(builder_, rest))) {
      nest->value = without_checks(builder_, nest->value, reads);
      return add_nest(rewrite(builder_.request.rewrites.nest, builder_, *nest), reads, {});
    }
    while (lift_reductions(rest, nullptr, reads)) {
    }
    Group group = operation_of(builder_, rest, form_of(builder_, rest), reads);
    graph.push_back(group.kind == Group::Kind::scatter ? at_its_best(builder_, std::move(group)).group : group);
  }

  /// For `suit_to_blas`.
  void add_again(Group operation) {
    const bool is_plain = operation.kind == Group::Kind::nest && operation.statements.size() == 1;
    const std::set<ArrayId> written = effects_of(builder_, operation).writes;
    builder_.statement = operation.origin;
    suits_blas_ = true;
    if (is_plain && builder_.terms.has_reduction(operation.statements[0].value)) {
      Statement nest = operation.statements[0];
      lift_masked_products(nest, operation.reads);
      if (const auto product = shape_of(builder_, {&nest, 1}).value().product)
        lift_operands(nest, *product, operation.reads);
      operation.statements = {nest};
    }
    graph.push_back(std::move(operation));
    std::erase_if(copies_, [&](const auto& copy) { return written.contains(builder_.memory_of(copy.first.first)); });
  }

  Graph graph;

 private:
  static Group nest_of(const Statement& statement, Reads reads, std::string_view purpose) {
    return {.kind = Group::Kind::nest,
            .statements = {statement},
            .reads = reads,
            .origin = statement.origin,
            .purpose = purpose};
  }

  void add_nest(Statement nest, Reads reads, std::string_view purpose) {
    if (write_out_short_reductions(builder_, {&nest, 1}))
      builder_.note(nest.origin, "short reductions are written out");
    for (bool has_changed = true; has_changed;) {
      const Shape shape = shape_of(builder_, {&nest, 1}).value();
      has_changed = lift_reductions(nest, &shape, reads);
    }
    if (const auto product = shape_of(builder_, {&nest, 1}).value().product) lift_operands(nest, *product, reads);
    graph.push_back(at_its_best(builder_, nest_of(nest, reads, purpose)).group);
    if (graph.back().statements.size() > 1) graph.back().whole = nest;
  }

  /// A statement that stores `value` for each value of the indices, and the load that then stands for it.
  std::pair<Statement, ExprId> stored(const Statement& reader, ExprId value, const std::vector<IndexId>& indices,
                                      DType type) {
    Statement made = builder_.store_ahead(reader, value, indices, type);
    const ExprId load = builder_.terms.load(made.array, made.subscripts);
    Substitution{program_}(made);
    builder_.verify(made, "lift");
    return {made, load};
  }

  bool lift_reductions(Statement& statement, const Shape* shape, Reads reads) {
    std::map<ExprId, ExprId> loads;
    for (const LooseReduction& loose : loose_reductions(builder_, {&statement, 1}, shape)) {
      const auto [made, load] = stored(statement, loose.reduction, loose.indices, program_[loose.reduction].type);
      loads[loose.reduction] = load;
      if (program_.arrays[statement.array].is_slab) builder_.align_rows(builder_.buffers[made.array]);
      const Reads own = loose.is_guarded ? Reads::speculative : reads;
      add_nest(as_nest(builder_, made, {Pointwise{made}, {}}).value(), own, "compute a reduction ahead");
    }
    if (!loads.empty()) replacing(program_, loads)(statement);
    return !loads.empty();
  }

  /// Sums with a filter go to a BLAS too. Where that gives NaN, one thread takes the sum as it was written.
  void lift_masked_products(Statement& nest, Reads reads) {
    Exprs& exprs = program_.exprs;
    std::map<ExprId, ExprId> values;
    offer_reductions(program_, nest, [&](const Use& use) {
      if (!use.guards.empty() || exprs.is_true(exprs[use.expr].operands[1]) || exprs.reads(use.expr, nest.array))
        return true;
      const auto product = find_masked_product(builder_, use.expr, outputs_by_stride(builder_, nest));
      if (!product) return true;
      const Expr& sum = exprs[use.expr];
      const auto [made, load] =
          stored(nest, Substitution(program_).rebind(product->sum), product->indices_of(2), sum.type);
      add_nest(as_nest(builder_, made, {Pointwise{made}, {}}).value(), reads, "compute a reduction ahead");
      // A range that data decide keeps the sum in its branch.
      const ExprId is_nan = exprs.apply(Op::isnan, load);
      std::vector<ExprId> operands = sum.operands;
      operands[3] = exprs.select(is_nan, operands[3], operands[2]);
      const ExprId again = Substitution(program_).rebind(exprs.make(sum.node, sum.type, std::move(operands), sum.span));
      values[use.expr] = exprs.select(is_nan, again, load);
      return true;
    });
    if (!values.empty()) replacing(program_, values)(nest);
  }

  ExprId lay_out(const Statement& reader, ExprId factor, const std::vector<IndexId>& indices, DType type, Reads reads) {
    const auto [made, load] = stored(reader, factor, indices, type);
    builder_.align_rows(builder_.buffers[made.array]);
    add_nest(as_nest(builder_, made, {Pointwise{made}, {}}).value(), reads, "lay a factor out as a matrix");
    return load;
  }

  /// A matrix's indices, with its columns first if its largest read lies that way. A BLAS takes either.
  [[nodiscard]] std::vector<IndexId> in_memory_order(const LibraryProduct& product, std::size_t matrix) const {
    const auto [rows, columns] = product.axes_of(matrix);
    std::vector<IndexId> indices = product.indices_of(matrix);
    const auto is_crosswise = [&, down = rows->back(), across = columns->back()](ExprId id) {
      const Expr& read = program_[id];
      const auto stride = [&](IndexId index) {
        return stride_along(builder_, read.as<Load>()->array, read.operands, index);
      };
      return read.as<Load>() && stride(down) > 0 && stride(down) < stride(across);
    };
    if (any_of(reads_under(program_, {product.operands[matrix]}), is_crosswise))
      std::rotate(indices.end() - std::ssize(*rows) - std::ssize(*columns), indices.end() - std::ssize(*columns),
                  indices.end());
    return indices;
  }

  /// A read of all of an array, from a copy in a half type, which products share until the array is written again.
  std::optional<ExprId> narrow_copy(const Statement& reader, const Expr& load, DType type, Reads reads) {
    const ArrayId array = load.as<Load>()->array;
    std::vector<IndexId> indices = load.free;
    std::erase_if(indices, [&](IndexId index) { return program_.indices[index].steps_block; });
    if (!builder_.terms.fills_target(builder_.terms.statement(array, load.operands, {}, indices))) return std::nullopt;
    const auto [copy, is_new] = copies_.try_emplace({array, type});
    if (is_new) {
      indices.clear();
      for (const ExprId subscript : load.operands) indices.push_back(program_[subscript].free[0]);
      const ExprId element = program_.exprs.make(load.node, load.type, load.operands);
      copy->second = program_[lay_out(reader, element, indices, type, reads)].as<Load>()->array;
    }
    return builder_.terms.load(copy->second, load.operands);
  }

  /// A BLAS takes only matrices that are in memory.
  void lift_operands(Statement& nest, const LibraryProduct& product, Reads reads) {
    std::array<ExprId, 2> loads = product.operands;
    const DType type = suits_blas_ ? factor_type(builder_, product, nest.origin) : program_[product.sum].type;
    for (std::size_t k = 0; k < loads.size(); ++k) {
      const auto* const load = program_[loads[k]].as<Load>();
      if (load && (!is_half(type) || builder_.buffer_of(load->array).type == type)) continue;
      const auto copy = load ? narrow_copy(nest, program_[loads[k]], type, reads) : std::nullopt;
      loads[k] = copy ? *copy : lay_out(nest, loads[k], in_memory_order(product, k), type, reads);
    }
    if (loads == product.operands) return;
    const Expr& sum = program_[product.sum];
    const ExprId item = program_.exprs.apply(Op::multiply, loads[0], loads[1]);
    const ExprId whole = Substitution(program_).rebind(make_reduce(program_, *sum.as<Reduce>(), item, program_.always));
    replacing(program_, {{product.sum, whole}})(nest);
  }

  PlanBuilder& builder_;
  Program& program_;
  std::map<std::pair<ArrayId, DType>, ArrayId> copies_;
  bool suits_blas_ = false;
};

}  // namespace

Graph lift(PlanBuilder& builder, std::span<const Statement> statements, std::optional<Reads> reads) {
  builder.reads = Reads::safe;
  Lifter lifter(builder);
  for (const Statement& statement : statements) lifter.add(statement, reads ? *reads : reads_in(builder, statement));
  return std::move(lifter.graph);
}

Graph lift_items(PlanBuilder& builder, std::span<const Item> items, bool keeps_whole) {
  const Program& program = builder.program;
  Graph operations;
  for (const Item& item : items) {
    std::vector<Statement> statements;
    for_each_statement({&item, 1}, [&](const Statement& statement) {
      if (builder.request.binding.runs(program, statement)) statements.push_back(statement);
    });
    if (statements.empty()) continue;
    if (const Control* const control = item.control()) {
      const bool is_nested = any_of(control->body, [](const Item& inner) { return inner.control(); });
      const bool is_simple = !is_nested && !control->condition && control->runner == Runner::host &&
                             !program.indices[control->index].counts_slabs;
      operations.push_back(is_simple ? lift_block(builder, statements, control->index)
                                     : lift_tree(builder, statements, item));
    } else if (keeps_whole) {
      operations.push_back(as_it_is(builder, statements[0], reads_in(builder, statements[0])));
    } else {
      std::ranges::move(lift(builder, statements), std::back_inserter(operations));
    }
  }
  return operations;
}

std::optional<Graph> suit_to_blas(PlanBuilder& builder, const Graph& operations, const Scope& /*scope*/) {
  Lifter lifter(builder);
  for (const Group& operation : operations) lifter.add_again(operation);
  // Each change adds an operation, or reads what an earlier one has added.
  return lifter.graph.size() > operations.size() ? std::optional(std::move(lifter.graph)) : std::nullopt;
}

std::optional<std::array<Group, 2>> split_off_check(PlanBuilder& builder, const Group& group) {
  if (group.kind != Group::Kind::statement || !group.can_fail()) return std::nullopt;
  const Statement& statement = group.written[0];
  if (!as_nest(builder, statement, form_of(builder, statement)) || !can_check_ahead(builder, statement))
    return std::nullopt;
  Graph rest = lift(builder, group.written, after_a_check(builder));
  if (rest.size() > 1) return std::nullopt;
  return std::array{check_of(builder, statement), std::move(rest[0])};
}

}  // namespace ricci
