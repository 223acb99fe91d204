#include "derive/slabs/pieces.hpp"

#include "derive/slabs/passes.hpp"
#include "ir/contents.hpp"
#include "ir/dependence.hpp"
#include "tuning/tuning.hpp"

namespace ricci::slabs {
namespace {

using Kind = Piece::Kind;

bool is_hidden(const Program& program, ArrayId array) {
  return !program.arrays[array].argument && !contains(program.results, array) && program.is_written(array);
}

class PieceFinder {
 public:
  PieceFinder(ProgramBuilder& builder, const Binding& binding)
      : builder_(builder), program_(builder.program), exprs_(builder.exprs), binding_(binding) {}

  std::optional<Pieces> run(ArrayId largest, std::size_t axis) {
    const Items items = tree_to_change(program_);
    pieces_.extent = binding_.shapes[largest][axis];
    table_size_ = saturating_product(binding_.shapes[largest]) / budget::table_ratio;
    find_tables(items, largest, axis);

    const auto has_table = [&](const Item& item) {
      return any_of(touches_of(program_, {&item, 1}), [&](const Touch& touch) { return is_table(touch.array); });
    };
    const auto first = std::ranges::find_if(items, has_table);
    const auto end = std::find_if(items.rbegin(), items.rend(), has_table).base();
    if (!can_replay({first, end})) return std::nullopt;
    pieces_.before.assign(items.begin(), first);
    pieces_.after.assign(end, items.end());
    axes_ = pieces_.tables;
    for (const Item& item : std::span(first, end)) add(*item.statement());
    if (has_failed_) return std::nullopt;
    assign_passes(builder_, pieces_);
    return std::move(pieces_);
  }

 private:
  [[nodiscard]] bool can_fail(const Statement& statement) const { return binding_.can_fail[statement.origin]; }
  [[nodiscard]] bool is_table(ArrayId array) const { return pieces_.tables.contains(array); }
  [[nodiscard]] bool reads_table(ExprId root) const {
    return exprs_.any_under(root,
                            [&](const Expr& expr) { return expr.as<Load>() && is_table(expr.as<Load>()->array); });
  }

  /// The index that a subscript is, if that runs through the whole axis.
  [[nodiscard]] std::optional<IndexId> index_along(ExprId subscript) const {
    const auto* const value = exprs_[subscript].as<IndexValue>();
    const bool is_whole =
        value && program_.is_fixed(value->index) && builder_.sizes.steps(value->index) == Steps{0, 1, pieces_.extent};
    return is_whole ? std::optional(value->index) : std::nullopt;
  }

  /// The first of the indices that runs along the axis of one of these arrays under `root`.
  [[nodiscard]] std::optional<IndexId> cut_among(const std::vector<IndexId>& indices, ExprId root,
                                                 const Axes& axes) const {
    for (const IndexId index : indices) {
      const auto runs_along = [&](const Expr& expr) {
        const auto found = expr.as<Load>() ? axes.find(expr.as<Load>()->array) : axes.end();
        return found != axes.end() && index_along(expr.operands[found->second]) == index;
      };
      if (exprs_.any_under(root, runs_along)) return index;
    }
    return std::nullopt;
  }

  /// Follows the axis from table to table, by the indices that they share.
  void find_tables(const Items& items, ArrayId largest, std::size_t axis) {
    std::vector<Touch> touches = touches_of(program_, items);
    std::erase_if(touches, [&](const Touch& touch) {
      return !is_hidden(program_, touch.array) || saturating_product(binding_.shapes[touch.array]) <= table_size_;
    });
    std::set<IndexId> along;
    const auto spreads = [&](const Touch& touch) {
      for (std::size_t k = 0; k < touch.subscripts.size(); ++k) {
        const auto index = index_along(touch.subscripts[k]);
        if (!index || binding_.shapes[touch.array][k] != pieces_.extent) continue;
        if (along.contains(*index) && pieces_.tables.emplace(touch.array, k).second) return true;
        if (is_table(touch.array) && pieces_.tables[touch.array] == k && along.insert(*index).second) return true;
      }
      return false;
    };
    for (const Touch& seed : touches) {
      if (binding_.shapes[seed.array] != binding_.shapes[largest]) continue;
      pieces_.tables.emplace(seed.array, axis);
      while (std::ranges::count_if(touches, spreads) > 0) {
      }
    }
  }

  /// Whether its iterations may be taken apart, and taken twice.
  [[nodiscard]] bool is_divisible(const Statement& statement) const {
    const auto is_special = [&](const Expr& expr) {
      const auto* const reduce = expr.as<Reduce>();
      return expr.as<Foreign>() || (reduce && (!is_fold(reduce->reducer) || reduce->is_shared));
    };
    return !program_.has_ragged_loop(statement) && !any_in(program_, statement, is_special);
  }

  /// Whether each table has one value wherever it is read, which its statements could give again there.
  [[nodiscard]] bool can_replay(std::span<const Item> items) const {
    std::set<ArrayId> sources;
    std::set<ArrayId> written;
    std::set<ArrayId> finished;
    const bool has_faults = std::ranges::count(binding_.can_fail, true) > 1;
    for (const Item& item : items) {
      const Statement* const statement = item.statement();
      // The statements of a raised loop settle the order of their faults together.
      if (!statement || (has_faults && can_fail(*statement) && statement->turn.nest != 0)) return false;
      const ArrayId target = statement->array;
      std::set<ArrayId> read = arrays_read(program_, {&item, 1});
      if (is_table(target)) {
        const auto is_elsewhere = [&](const Touch& touch) {
          return touch.array == target && touch.subscripts != statement->subscripts;
        };
        if (can_fail(*statement) || finished.contains(target) ||
            any_of(touches_of(program_, {&item, 1}), is_elsewhere) ||
            (written.insert(target).second && !builder_.fills_target(*statement)))
          return false;
        read.erase(target);
        sources.insert(read.begin(), read.end());
      } else if (sources.contains(target) && &item != &items.back()) {
        return false;
      }
      finished.merge(read);
    }
    return true;
  }

  void add(const Statement& statement) {
    builder_.span = statement.span;
    const bool has_table = is_table(statement.array) ||
                           any_of(parts_of(program_, statement), [&](ExprId part) { return reads_table(part); });
    has_failed_ = has_failed_ || (has_table && !is_divisible(statement));
    has_fault_before_ = has_fault_before_ || can_fail(statement);
    if (has_failed_) return;
    const bool carries = reads(program_, statement, statement.array) &&
                         independent_indices(program_, statement).size() < statement.loops.size();
    carried_ = carries ? std::optional(statement.array) : std::nullopt;
    Piece piece{Kind::whole, statement};
    if (is_table(statement.array)) {
      piece.kind = Kind::table;
      piece.cut = index_along(statement.subscripts[pieces_.tables[statement.array]]);
      has_failed_ = !piece.cut;
    } else if (can_slice(statement)) {
      piece.cut = cut_among(indices_of(statement.loops), statement.value, has_table ? pieces_.tables : axes_);
      if (piece.cut) piece.kind = Kind::slice;
    }
    piece.can_fail = can_fail(statement);
    finish(std::move(piece));
    if (can_fail(statement) && has_table && !has_failed_) check_ahead();
    std::erase_if(stored_, [&](const auto& entry) { return exprs_.reads(entry.first, statement.array); });
  }

  /// Has a statement of its own raise the last piece's faults, if no piece decides those. The host then need not wait
  /// for a pass to learn of them.
  void check_ahead() {
    Statement check = pieces_.all.back().statement;
    const auto is_late = [&](const Expr& expr) {
      const auto writes_it = [&](const Piece& piece) { return piece.statement.array == expr.as<Load>()->array; };
      return expr.as<Load>() && !outlines_.contains(expr.as<Load>()->array) && any_of(pieces_.all, writes_it);
    };
    const auto reads_late = [&](ExprId id) { return exprs_.any_under(id, is_late); };
    const auto is_early = [&](const Use& use) {
      const Expr& expr = exprs_[use.expr];
      if (expr.as<Reduce>()) return program_.are_fixed(expr.as<Reduce>()->indices) && expr.type != DType::boolean;
      return !may_fail(use.expr) || (!reads_late(use.expr) && !any_of(use.guards, [&](const Guard& guard) {
        return reads_late(guard.condition);
      }));
    };
    if (!builder_.fills_target(check) || program_.arrays[check.array].argument ||
        !all_of(uses_in(program_, check), is_early))
      return;
    Piece rest = pieces_.all.back();
    rest.statement.value = builder_.safe(check.value);
    rest.statement.is_safe = true;
    rest.can_fail = false;
    check.value = Rewrite(program_, [&](ExprId id) {
      return is_late(exprs_[id]) ? std::optional(builder_.number(1, exprs_[id].type)) : std::nullopt;
    })(check.value);
    const ArrayInfo target = program_.arrays[check.array];
    check.array = builder_.add_array("check of " + target.name, target.type, binding_.shapes[check.array]);
    pieces_.all.back().statement = std::move(check);
    pieces_.all.push_back(std::move(rest));
  }

  [[nodiscard]] bool can_slice(const Statement& statement) const {
    const ArrayId target = statement.array;
    return !can_fail(statement) && builder_.fills_target(statement) && is_divisible(statement) &&
           !program_.arrays[target].argument && !(has_fault_before_ && contains(program_.results, target)) &&
           std::ranges::count(program_.statements, target, &Statement::array) == 1 &&
           !reads(program_, statement, target);
  }

  /// Adds a piece, after pieces for what it reads of other slabs than its own.
  void finish(Piece piece) {
    const bool checks = piece.can_fail;
    Statement& statement = piece.statement;
    const auto is_own = [&](const Expr& load) {
      return piece.kind == Kind::pick
                 ? &load == &exprs_[statement.value]
                 : piece.cut && index_along(load.operands[pieces_.tables[load.as<Load>()->array]]) == piece.cut;
    };
    const auto before = [&](ExprId id) -> std::optional<ExprId> {
      const Expr& expr = exprs_[id];
      if (expr.formula || has_failed_) return id;
      if (!expr.as<Reduce>()) return std::nullopt;
      if (!reads_table(id)) return id;
      const bool stays = (piece.cut && cut_among({*piece.cut}, id, pieces_.tables)) || (checks && may_fail(id));
      return stays ? std::nullopt : reduction_ahead(id);
    };
    const auto after = [&](ExprId original, ExprId made) {
      const auto* const load = exprs_[original].as<Load>();
      if (!load || !is_table(load->array) || is_own(exprs_[original])) return made;
      const ExprId element = element_ahead(made);
      return checks && !load->covered ? with_check(made, element) : element;
    };
    Rewrite(program_, before, after)(statement);
    if (piece.kind == Kind::slice) axes_[statement.array] = piece.axis(exprs_);
    pieces_.all.push_back(std::move(piece));
  }

  bool may_fail(ExprId root) {
    return exprs_.any_under(root, [&](const Expr& expr) {
      if (expr.as<Load>()) return !exprs_.is_true(builder_.in_bounds(expr.as<Load>()->array, expr.operands));
      return expr.as<Require>() &&
             !(exprs_[expr.operands[0]].uniform() && to_bool(builder_.sizes.value(expr.operands[0])));
    });
  }

  /// Adds a piece that stores what `original` is for each value of its indices, and returns the load of that.
  ExprId store(Piece piece, ExprId original, ExprId value, ExprId filter) {
    has_failed_ = has_failed_ || (carried_ && exprs_.reads(original, *carried_));
    if (const auto known = stored_.find(original); known != stored_.end()) return known->second;
    const std::vector<IndexId> indices = exprs_[original].free;
    has_failed_ = has_failed_ || !program_.are_fixed(indices) || indices.size() > max_rank;
    if (has_failed_) return original;
    std::vector<std::int64_t> shape;
    std::vector<ExprId> subscripts;
    for (const IndexId index : indices) {
      shape.push_back(builder_.sizes.steps(index).count);
      subscripts.push_back(builder_.position_of(index));
    }
    has_failed_ = saturating_product(shape) > table_size_ || contains(shape, 0);
    if (has_failed_) return original;
    const ArrayId array = builder_.add_array(concat("part ", program_.arrays.size()), exprs_[original].type, shape);
    piece.statement = builder_.statement(array, subscripts, value, indices);
    piece.statement.filter = filter;
    finish(std::move(piece));
    return stored_[original] = builder_.load(array, subscripts);
  }

  /// What a guard has protected is now evaluated everywhere.
  ExprId unguarded(ExprId id) { return may_fail(id) ? builder_.safe(id) : id; }

  std::optional<ExprId> reduction_ahead(ExprId id) {
    if (!program_.are_fixed(exprs_[id].free)) return std::nullopt;
    const ExprId safe = unguarded(id);
    if (const auto cut = cut_among(exprs_[id].free, id, pieces_.tables))
      return store({Kind::slice, {}, cut}, id, safe, program_.always);
    const Expr& expr = exprs_[safe];
    const auto* const reduce = expr.as<Reduce>();
    const auto cut = reduce ? cut_among(reduce->indices, safe, pieces_.tables) : std::nullopt;
    if (!cut) return std::nullopt;
    const bool regroups =
        contains(std::array{Reducer::sum, Reducer::min, Reducer::max, Reducer::logsumexp}, reduce->reducer);
    has_failed_ = has_failed_ || !regroups || program_.is_in_order(*reduce) || !program_.are_fixed(reduce->indices);
    return store({Kind::fold, {}, cut, *reduce}, id, expr.operands[0], expr.operands[1]);
  }

  ExprId element_ahead(ExprId id) {
    const Expr& load = exprs_[id];
    const ArrayId table = load.as<Load>()->array;
    if (const auto cut = index_along(load.operands[pieces_.tables[table]]))
      return store({Kind::slice, {}, cut}, id, unguarded(id), program_.always);
    std::vector<ExprId> subscripts = load.operands;
    for (ExprId& subscript : subscripts) subscript = unguarded(subscript);
    return store({Kind::pick, {}}, id, builder_.load(table, subscripts), builder_.in_bounds(table, subscripts));
  }

  /// The element, after a read that fails as this one of a table would. That is of an array of the same name, which has
  /// only the extents that a subscript may leave.
  ExprId with_check(ExprId id, ExprId element) {
    const Expr& load = exprs_[id];
    const ArrayId table = load.as<Load>()->array;
    if (has_failed_ || exprs_.is_true(builder_.in_bounds(table, load.operands))) return element;
    std::vector<std::int64_t> shape = binding_.shapes[table];
    std::vector<ExprId> subscripts = load.operands;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (!exprs_.is_true(builder_.in_bounds(table, axis, subscripts[axis]))) continue;
      shape[axis] = 1;
      subscripts[axis] = exprs_.integer(0);
    }
    const ArrayId outline = builder_.add_array(program_.arrays[table].name, DType::boolean, shape);
    outlines_.insert(outline);
    program_.arrays[outline].batch_axes = program_.arrays[table].batch_axes;
    const std::vector<IndexId> indices = builder_.add_indices(outline);
    pieces_.all.push_back(
        {Kind::whole, builder_.statement(outline, builder_.values_of(indices), program_.always, indices)});
    const ExprId read = exprs_.make(Load{outline, {}}, DType::boolean, subscripts, load.span);
    return exprs_.make(Sequence{}, load.type, {read, element});
  }

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Binding& binding_;
  Pieces pieces_;
  Axes axes_;                        ///< of the tables, and of the arrays that are written in slices
  std::int64_t table_size_ = 0;      ///< beyond which an array is one
  std::map<ExprId, ExprId> stored_;  ///< until what they read is written again
  std::optional<ArrayId> carried_;   ///< by the statement at hand, so that nothing that reads it can be taken ahead
  std::set<ArrayId> outlines_;       ///< that stand for tables in checks
  bool has_fault_before_ = false;
  bool has_failed_ = false;
};

}  // namespace

std::vector<const Piece*> Pieces::in_pass(const Program& program, std::size_t pass) const {
  std::vector<const Piece*> taken;
  std::set<ArrayId> needed;
  for (auto piece = all.rbegin(); piece != all.rend(); ++piece) {
    const bool is_taken = piece->kind == Kind::table ? needed.contains(piece->statement.array)
                                                     : piece->kind != Kind::whole && piece->pass == pass;
    if (!is_taken) continue;
    taken.insert(taken.begin(), &*piece);
    needed.merge(arrays_read(program, Items{piece->statement}));
  }
  return taken;
}

std::size_t Pieces::last_pass() const { return std::ranges::max(all, {}, &Piece::pass).pass; }

std::optional<ArrayId> largest_table(const Program& program, const Binding& binding) {
  std::optional<ArrayId> largest;
  std::int64_t most = 0;
  for (const ArrayId array : program.arrays.ids()) {
    const std::int64_t size = saturating_product(binding.shapes[array]);
    if (size <= most || !is_hidden(program, array)) continue;
    largest = array;
    most = size;
  }
  return largest;
}

std::optional<Pieces> find_pieces(ProgramBuilder& builder, const Binding& binding, std::size_t axis) {
  return PieceFinder(builder, binding).run(largest_table(builder.program, binding).value(), axis);
}

}  // namespace ricci::slabs
