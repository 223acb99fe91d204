#include "derive/slabs/passes.hpp"

namespace ricci::slabs {
namespace {

using Kind = Piece::Kind;

class PassAssigner {
 public:
  explicit PassAssigner(ProgramBuilder& builder)
      : builder_(builder), program_(builder.program), exprs_(builder.exprs) {}

  void add(Piece& piece) {
    const ArrayId target = piece.statement.array;
    piece.pass = first_pass(piece);
    if (piece.kind == Kind::slice && !follows_slab(piece)) piece.kind = Kind::whole;
    if (piece.kind == Kind::fold) join_maximum(piece);
    if (piece.kind == Kind::whole) {
      // A table may be computed again in any pass, from what is there then.
      piece.pass = std::max({piece.pass, free_from_[target], sources_.contains(target) ? last_read_ : 0});
      if (program_.arrays[target].argument || contains(program_.results, target) || piece.can_fail)
        piece.pass = last_in_order_ = std::max(piece.pass, last_in_order_);
    }
    for (const ArrayId array : arrays_read(program_, Items{piece.statement}))
      free_from_[array] = std::max(free_from_[array], complete_from(piece));
    if (piece.kind != Kind::whole && piece.kind != Kind::table) last_read_ = std::max(last_read_, piece.pass + 1);
    if (piece.kind == Kind::table) sources_.merge(arrays_read(program_, Items{piece.statement}));
    free_from_[target] = std::max(free_from_[target], complete_from(piece));
    writers_[target] = &piece;
  }

 private:
  /// The first pass that starts after it has ended.
  static std::size_t complete_from(const Piece& piece) { return piece.pass + (piece.kind == Kind::whole ? 0 : 1); }

  [[nodiscard]] const Piece* writer_of(const Expr& expr) const {
    const auto found = expr.as<Load>() ? writers_.find(expr.as<Load>()->array) : writers_.end();
    return found == writers_.end() ? nullptr : found->second;
  }

  /// Whether the load is of what the writer has just given for the reader's own slab.
  [[nodiscard]] bool is_in_slab(const Expr& load, const Piece& writer, const Piece& reader) const {
    if (writer.kind != Kind::slice || !reader.cut) return writer.kind == Kind::table;
    return load.operands[writer.axis(exprs_)] == exprs_.index(*reader.cut);
  }

  [[nodiscard]] std::size_t first_pass(const Piece& piece, std::optional<ArrayId> ignored = std::nullopt) const {
    std::size_t pass = 0;
    for (const ExprId part : parts_of(program_, piece.statement)) {
      exprs_.for_each_under(part, [&](const Expr& expr) {
        const Piece* const writer = writer_of(expr);
        if (!writer || writer->statement.array == ignored) return;
        pass = std::max(pass, is_in_slab(expr, *writer, piece) ? writer->pass : complete_from(*writer));
      });
    }
    return pass;
  }

  /// Whether it reads a table, or anything else that its pass gives.
  [[nodiscard]] bool follows_slab(const Piece& piece) const {
    return exprs_.any_under(piece.statement.value, [&](const Expr& expr) {
      const Piece* const writer = writer_of(expr);
      return writer && (writer->kind == Kind::table || (writer->kind == Kind::slice && writer->pass == piece.pass));
    });
  }

  /// The values of a writer's loops at which it gives the element.
  [[nodiscard]] std::optional<Values> iteration_of(const Piece& writer, const Expr& load) const {
    Values values;
    for (std::size_t axis = 0; axis < load.operands.size(); ++axis) {
      const auto* const index = exprs_[writer.statement.subscripts[axis]].as<IndexValue>();
      if (!index) return std::nullopt;
      values[index->index] = load.operands[axis];
    }
    return values;
  }

  /// Looks through the names that a value has been given, and the requirements that hold.
  ExprId definition_of(ExprId id) {
    const Expr& expr = exprs_[id];
    if (expr.as<Require>() && exprs_[expr.operands[0]].uniform() && to_bool(builder_.sizes.value(expr.operands[0])))
      return definition_of(expr.operands[1]);
    const Piece* const writer = writer_of(expr);
    if (!writer || writer->kind == Kind::fold || writer->kind == Kind::pick) return id;
    const Statement& statement = writer->statement;
    const auto is_rewritten = [&](ArrayId array) {
      return std::ranges::count(program_.statements, array, &Statement::array) >
             (program_.arrays[array].argument ? 0 : 1);
    };
    if (is_rewritten(statement.array) || any_of(arrays_read(program_, statement.value), is_rewritten) ||
        !builder_.fills_target(statement) || builder_.has_reduction(statement.value) ||
        program_.arrays[statement.array].type != expr.type || writer->can_fail)
      return id;
    return definition_of(substitute(program_, statement.value, iteration_of(*writer, expr).value()));
  }

  /// The value with its maximum as a load, if it is one, or a choice between one and a constant.
  std::optional<std::pair<ExprId, ExprId>> as_maximum(ExprId shift) {
    const ExprId id = definition_of(shift);
    const Expr& expr = exprs_[id];
    if (expr.as<Select>() && exprs_[expr.operands[2]].as<Literal>()) {
      const auto chosen = as_maximum(expr.operands[1]);
      if (!chosen || exprs_.reads(expr.operands[0], exprs_[chosen->second].as<Load>()->array)) return std::nullopt;
      return std::pair(exprs_.select(expr.operands[0], chosen->first, expr.operands[2]), chosen->second);
    }
    const Piece* const writer = writer_of(expr);
    const bool is_maximum = writer && writer->kind == Kind::fold && writer->reduce.reducer == Reducer::max &&
                            writer->reduce.indices.size() == 1;
    return is_maximum ? std::optional(std::pair(id, id)) : std::nullopt;
  }

  /// Finds `exp(score - shift)`, where the shift is the maximum of those very scores. The gradient of a logsumexp has
  /// a form that also leaves infinite scores out of the difference.
  void join_maximum(Piece& sum) {
    if (sum.reduce.reducer != Reducer::sum || sum.reduce.indices.size() != 1) return;
    const ExprId item = definition_of(sum.statement.value);
    if (!exprs_[item].is(Op::exp)) return;
    const ExprId exponent = definition_of(exprs_[item].operands[0]);
    const bool is_guarded = exprs_[exponent].as<Select>() != nullptr;
    const Expr& difference = exprs_[is_guarded ? exprs_[exponent].operands[1] : exponent];
    const auto shift = difference.is(Op::subtract) ? as_maximum(difference.operands[1]) : std::nullopt;
    if (!shift || contains(exprs_[shift->first].free, sum.cut.value())) return;
    const ExprId score = difference.operands[0];
    const auto is_not = [&](const Scalar& value) {
      return exprs_.apply(Op::not_equal, score, exprs_.literal(value, difference.type));
    };
    const auto exponent_with = [&](ExprId by) {
      const ExprId shifted = exprs_.make(difference.node, difference.type, {score, by});
      return is_guarded ? builder_.only_if(is_not(highest(difference.type)), shifted) : shifted;
    };
    const Piece& maximum = *writer_of(exprs_[shift->second]);
    auto values = iteration_of(maximum, exprs_[shift->second]);
    if (!values || exponent != exponent_with(difference.operands[1])) return;
    (*values)[maximum.cut.value()] = exprs_.index(sum.cut.value());
    Substitution at_sum(program_, *values);
    const ExprId filter = at_sum(maximum.statement.filter);
    if (at_sum(maximum.statement.value) != score ||
        !contains(std::array{filter, exprs_.both(filter, is_not(lowest(difference.type)))}, sum.statement.filter))
      return;

    Piece joined = sum;
    joined.statement.value = exprs_.apply(Op::exp, exponent_with(shift->first));
    joined.shift = {maximum.statement.array, shift->first};
    joined.pass = maximum.pass;
    if (first_pass(joined, maximum.statement.array) <= maximum.pass) sum = std::move(joined);
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  std::map<ArrayId, const Piece*> writers_;   ///< the last so far
  std::map<ArrayId, std::size_t> free_from_;  ///< the pass before which all that has touched it so far has ended
  std::set<ArrayId> sources_;                 ///< that tables are computed from
  std::size_t last_read_ = 0;                 ///< the pass before which all tables have been read so far
  std::size_t last_in_order_ = 0;             ///< of the last statement whose effect the caller can see
};

}  // namespace

void assign_passes(ProgramBuilder& builder, Pieces& pieces) {
  PassAssigner assigner(builder);
  for (Piece& piece : pieces.all) assigner.add(piece);
}

}  // namespace ricci::slabs
