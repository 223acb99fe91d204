#include "rewrite/chains/row_fold.hpp"

#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "ir/contents.hpp"
#include "rewrite/chains/columns.hpp"
#include "rewrite/chains/scores.hpp"

namespace ricci::chains {
namespace {

class Reader {
 public:
  Reader(PlanBuilder& builder, Definitions& definitions, Reads reads)
      : builder_(builder), program_(builder.program), exprs_(program_.exprs), definitions_(definitions) {
    fold_.reads = reads;
  }

  std::optional<RowFold> run(const Expr& reduction) {
    const Tuning& tuning = builder_.tuning;
    fold_.reducer = reduction.as<Reduce>()->reducer;
    fold_.weight = reduction.operands[0];
    fold_.filter = reduction.operands[1];
    fold_.batch = reduction.free;
    std::erase_if(fold_.batch, [&](IndexId index) { return program_.indices[index].steps_block; });
    if (!all_of(fold_.batch, [&](IndexId index) { return counts_up(builder_, index); }) ||
        !choose_column(reduction.as<Reduce>()->indices) || points(false) < static_cast<double>(tuning.chain_scores) ||
        !(choose_row() || choose_row_of_lags()))
      return std::nullopt;
    std::erase(fold_.batch, fold_.row);
    fold_.weight = with_tables(fold_.weight).value_or(fold_.weight);
    fold_.filter = with_tables(fold_.filter).value_or(fold_.filter);
    if (fold_.reducer == Reducer::sum) choose_width();

    std::vector<ExprId> scores = reads_under(program_, {fold_.weight, fold_.filter});
    std::erase_if(scores, [&](ExprId id) { return !program_[id].as<Reduce>() || !is_paired(program_[id]); });
    // Each of these takes the scores again.
    std::vector<IndexId> repeats = fold_.batch;
    std::erase_if(repeats, [&](IndexId index) { return any_of(scores, [&](ExprId id) { return has(id, index); }); });
    const bool pays = !scores.empty() && fixed_count(builder_, repeats) <= budget::repeats &&
                      (!fold_.width || count(*fold_.width) < count(fold_.column)) &&
                      points(true) >= static_cast<double>(tuning.chain_scores);
    return pays && all_of(scores, [&](ExprId id) { return is_score(id); }) ? std::optional(fold_) : std::nullopt;
  }

 private:
  [[nodiscard]] std::int64_t count(IndexId index) const { return builder_.count(index); }
  [[nodiscard]] bool has(ExprId id, IndexId index) const { return contains(program_[id].free, index); }
  [[nodiscard]] bool is_paired(const Expr& expr) const {
    return contains(expr.free, fold_.row) && contains(expr.free, fold_.column);
  }
  bool is_score(ExprId id) { return sides_of(builder_, id, fold_.row, fold_.column).has_value(); }

  [[nodiscard]] double points(bool with_row) const {
    return static_cast<double>(points_of(builder_, fold_.batch)) *
           static_cast<double>(with_row ? count(fold_.row) : 1) * static_cast<double>(count(fold_.column));
  }

  /// The longest. Each other is a score's depth, or else of the batch.
  bool choose_column(const std::vector<IndexId>& indices) {
    fold_.column = *std::ranges::max_element(
        indices, {}, [&](IndexId index) { return program_.is_fixed(index) ? count(index) : INT64_MAX; });
    for (const IndexId index : indices) {
      if (index == fold_.column) continue;
      if (!counts_up(builder_, index)) return false;
      const auto factors =
          fold_.reducer == Reducer::sum ? factored_sum(builder_, index, fold_.weight, fold_.filter) : std::nullopt;
      if (factors && row_of(factors->with[0])) {
        fold_.weight = factors->rest(exprs_);
        fold_.filter = builder_.terms.all(factors->conditions);
      } else {
        fold_.rest.push_back(index);
      }
    }
    fold_.batch.insert(fold_.batch.end(), fold_.rest.begin(), fold_.rest.end());
    return (counts_up(builder_, fold_.column) || fix_range(builder_, fold_)) &&
           count(fold_.column) >= builder_.tuning.chain_rows;
  }

  /// The longest index with which the reduction is a score.
  std::optional<IndexId> row_of(ExprId reduction) {
    std::optional<IndexId> best;
    for (const IndexId index : program_[reduction].free) {
      if (contains(fold_.batch, index) && count(index) >= (best ? count(*best) : builder_.tuning.chain_rows) &&
          sides_of(builder_, reduction, index, fold_.column))
        best = index;
    }
    return best;
  }

  /// What a load or a reduction is in simpler terms, if anything.
  std::optional<ExprId> opened(ExprId id, Reads& reads) {
    const Expr& expr = program_[id];
    if (expr.as<Load>()) {
      // Where the filter holds, it is in bounds if it was so before its column changed.
      const Expr& before = program_[lags_.empty() ? id : without_cancelled(builder_, substitute(program_, id, lags_))];
      Reads own = builder_.offset_of(expr.as<Load>()->array, before.operands) ? Reads::safe : reads;
      const auto value = definitions_.value_of(id, own);
      reads = weaker(reads, own);
      return value ? std::optional(without_cancelled(builder_, *value)) : std::nullopt;
    }
    const Reduce& reduce = *expr.as<Reduce>();
    const auto factors = reduce.reducer == Reducer::sum && reduce.indices.size() == 1
                             ? factored_sum(builder_, reduce.indices[0], expr.operands[0], expr.operands[1])
                             : std::nullopt;
    if (!factors) return std::nullopt;
    return builder_.terms.only_if(builder_.terms.all(factors->conditions), factors->rest(exprs_));
  }

  /// Those that change with the column, and all that they stand for.
  std::vector<ExprId> sources() {
    std::vector<ExprId> found;
    for (std::vector pending = reads_under(program_, {fold_.weight, fold_.filter});
         !pending.empty() && found.size() < budget::tables;) {
      const ExprId id = pending.back();
      pending.pop_back();
      if (!has(id, fold_.column) || contains(found, id)) continue;
      found.push_back(id);
      Reads reads = fold_.reads;
      if (const auto value = opened(id, reads))
        std::ranges::copy(reads_under(program_, {*value}), std::inserter(pending, pending.begin()));
    }
    return found;
  }

  bool choose_row() {
    std::optional<IndexId> best;
    for (const ExprId id : sources()) {
      const auto row = program_[id].as<Reduce>() ? row_of(id) : std::nullopt;
      if (row && (!best || count(*row) > count(*best))) best = row;
    }
    fold_.row = best.value_or(fold_.column);
    return best.has_value();
  }

  /// Where a score reads `k[i - lag, d]`.
  bool choose_row_of_lags() {
    const RowFold given = fold_;
    for (const ExprId id : sources()) {
      for (const ExprId read : program_[id].as<Reduce>() ? reads_of(program_, program_[id]) : std::vector<ExprId>{}) {
        for (const ExprId subscript : program_[read].as<Load>() ? program_[read].operands : std::vector<ExprId>{}) {
          if (!unshear(builder_, fold_, subscript)) continue;
          lags_ = {{fold_.column, subscript}};
          if (choose_row()) return true;
          fold_ = given;
          lags_.clear();
        }
      }
    }
    return false;
  }

  /// None if it has a sum for each pair that is no score.
  std::optional<ExprId> with_tables(ExprId root) {
    bool is_fit = true;
    const ExprId made = Rewrite(program_, [&](ExprId id) -> std::optional<ExprId> {
      const Expr& expr = program_[id];
      if (expr.formula || !is_paired(expr)) return id;
      if (expr.as<Sequence>()) return with_tables(expr.operands.back()).value_or(id);
      if (!expr.as<Load>() && !expr.as<Reduce>()) return std::nullopt;
      if (!opened_.contains(id)) {
        const auto value = opened_.size() < budget::tables ? opened(id, fold_.reads) : std::nullopt;
        opened_[id] = id;
        opened_[id] = (value ? with_tables(*value) : std::nullopt).value_or(id);
        if (expr.as<Load>() && builder_.terms.has_reduction(opened_[id])) fold_.tables.insert(expr.as<Load>()->array);
      }
      is_fit = is_fit && (expr.as<Load>() || opened_[id] != id || is_score(id));
      return opened_[id];
    })(root);
    return is_fit ? std::optional(made) : std::nullopt;
  }

  /// The longest index that only factors of the column have, and factors that stand outside the sum.
  void choose_width() {
    Factors best;
    for (const IndexId index : fold_.batch) {
      if (count(index) == 1 || count(index) > builder_.tuning.chain_width ||
          (fold_.width && count(index) < count(*fold_.width)) || has(fold_.filter, index))
        continue;
      Factors factors = factors_by(builder_, fold_.weight, index, [&](const Expr& expr) { return is_paired(expr); });
      if (factors.without.empty() || any_of(factors.with, [&](ExprId id) { return is_paired(program_[id]); }) ||
          !any_of(factors.with, [&](ExprId id) { return has(id, fold_.column); }))
        continue;
      fold_.width = index;
      best = std::move(factors);
    }
    if (!fold_.width) return;
    std::erase(fold_.batch, *fold_.width);
    best.conditions.insert(best.conditions.begin(), fold_.filter);
    fold_.filter = builder_.terms.all(best.conditions);
    fold_.weight = best.rest(exprs_);
    const auto outside =
        std::stable_partition(best.with.begin(), best.with.end(), [&](ExprId id) { return has(id, fold_.column); });
    fold_.values = product_of(exprs_, {best.with.begin(), outside});
    if (outside != best.with.end()) fold_.outside = product_of(exprs_, {outside, best.with.end()});
  }

  PlanBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  Definitions& definitions_;
  RowFold fold_;
  Values lags_;  ///< the column in terms of the lag that it has replaced
  std::map<ExprId, ExprId> opened_;
};

}  // namespace

std::optional<RowFold> as_row_fold(PlanBuilder& builder, Definitions& definitions, ExprId reduction, Reads reads) {
  const Program& program = builder.program;
  const Expr& expr = program[reduction];
  const Reduce& reduce = *expr.as<Reduce>();
  if (!contains(std::array{Reducer::sum, Reducer::max, Reducer::min, Reducer::logsumexp}, reduce.reducer) ||
      kind_of(expr.type) != Kind::real || program.is_in_order(reduce) || reduce.is_probe)
    return std::nullopt;
  const auto fold = Reader(builder, definitions, reads).run(expr);
  const auto calls = [&](ExprId id) { return has_foreign(program.exprs, id); };
  return fold && !calls(reduction) && !calls(fold->weight) && !calls(fold->filter) ? fold : std::nullopt;
}

}  // namespace ricci::chains
