#include "rewrite/chains/draft.hpp"

#include "derive/hold_wider.hpp"
#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "rewrite/chains/online.hpp"
#include "rewrite/chains/scores.hpp"

namespace ricci::chains {
namespace {

/// Whether all the floats that the call gives, and with `takes` those that it takes, have one of these types.
bool are_all(const Program& program, bool takes, std::initializer_list<DType> types) {
  return all_of(program.arrays.ids(), [&](ArrayId array) {
    const ArrayInfo& info = program.arrays[array];

    const bool counts = contains(program.results, array) || (info.argument && (takes || program.is_written(array)));
    return !counts || !is_inexact(info.type) || contains(types, info.type);
  });
}

/// One try at a join, on a copy of the draft.
class Joiner {
 public:
  Joiner(PlanBuilder& builder, Definitions& definitions, Draft copy, const RowFold& fold, std::size_t origin)
      : draft(std::move(copy)),
        builder_(builder),
        program_(builder.program),
        exprs_(program_.exprs),
        terms_(builder.terms),
        definitions_(definitions),
        fold_(fold),
        origin_(origin) {}

  /// `batch` has the fold's indices in the order of the chain's.
  std::optional<ExprId> run(const std::vector<IndexId>& batch) {
    draft.reads = weaker(draft.reads, fold_.reads);
    for (std::size_t k = 0; k < batch.size(); ++k) match(batch[k], chain_.batch[k]);
    match(fold_.row, chain_.row);
    match(fold_.column, chain_.column);
    if (fold_.width) {
      const IndexId width = depth_for(*fold_.width);
      if (chain_.width.value_or(width) != width) return std::nullopt;
      match(*fold_.width, *(chain_.width = width));
    }
    Substitution own = terms_.substitution(inwards_);
    const std::size_t known = chain_.scores.size();
    const ExprId weight = with_scores(own(fold_.weight));
    const ExprId filter = with_scores(own(fold_.filter));
    if (!is_fit_ || (known > 0 && !shares_)) return std::nullopt;
    const auto total =
        fold_.reducer == Reducer::sum ? add_sum(resolved(weight), filter, own) : add_peak(weight, filter);
    if (!total || !is_fit_ || !has_room()) return std::nullopt;
    const ExprId value = terms_.substitute(*total, outwards_);
    return fold_.rest.empty() ? value : reduce_over(program_, fold_.reducer, fold_.rest, value, program_.always);
  }

  Draft draft;

 private:
  void match(IndexId given, IndexId own) {
    const ExprId start = exprs_.given(builder_.request.sizes.steps(given).start);
    inwards_[given] = exprs_.apply(Op::add, exprs_.index(own), start);
    outwards_[own] = exprs_.apply(Op::subtract, exprs_.index(given), start);
  }

  IndexId depth_for(IndexId index) {
    const std::int64_t count = builder_.count(index);
    if (!draft.depths.contains(count)) draft.depths[count] = terms_.add_index(count);
    return draft.depths[count];
  }

  [[nodiscard]] bool is_later(ExprId id) const { return definitions_.is_later(id, draft.position); }

  /// In terms of the chain's totals, as far as what comes after it follows from those.
  ExprId resolved(ExprId root) {
    return Rewrite(program_, [&](ExprId id) -> std::optional<ExprId> {
      if (program_[id].as<Reduce>() || !is_later(id)) return id;
      const auto value = program_[id].as<Load>() ? definitions_.value_of(id, draft.reads) : std::nullopt;
      return value && !terms_.has_reduction(*value) ? std::optional(resolved(*value)) : std::nullopt;
    })(root);
  }

  /// The narrowest type in which a matrix may be held. Tensor cores take a factor that is held wider rounded.
  [[nodiscard]] DType type_for(ExprId id, bool may_round) const {
    const Expr& expr = program_[id];
    if (expr.as<Convert>() && is_half(expr.as<Convert>()->to)) return expr.as<Convert>()->to;
    std::optional<DType> half;
    if (const Load* const load = expr.as<Load>()) {
      const DType held = builder_.buffer_of(load->array).type;
      if (is_half(held)) return held;
      half = program_.arrays[load->array].half.value_or(program_.arrays[load->array].type);
    }
    const bool rounds = may_round && builder_.is_gpu() && expr.type == DType::float32 &&
                        (half == DType::bfloat16 || are_all(program_, true, {DType::bfloat16}));
    return rounds ? DType::bfloat16 : expr.type;
  }

  std::size_t add_matrix(ExprId element, DType type, IndexId depth, bool of_rows) {
    is_fit_ = is_fit_ && !is_later(element);
    const auto [entry, is_new] = draft.matrices.try_emplace({element, type}, chain_.matrices.size());
    if (!is_new) return entry->second;
    Chain::Matrix& matrix = chain_.matrices.emplace_back(Chain::Matrix{element, depth, of_rows});
    if (!lines_of(builder_, chain_, matrix) || type_of(builder_, matrix) != type) lay_out(matrix, type);
    return entry->second;
  }

  /// In lines of whole packs.
  void lay_out(Chain::Matrix& matrix, DType type) {
    std::vector<IndexId> indices = chain_.batch;
    std::erase_if(indices, [&](IndexId index) { return !contains(program_[matrix.element].free, index); });
    const std::int64_t depth = builder_.count(matrix.depth);
    const IndexId padded = terms_.add_index(round_up(depth, hardware::pack_bytes / bytes_of(type)));
    indices.insert(indices.end(), {matrix.of_rows ? chain_.row : chain_.column, padded});
    const ExprId value =
        terms_.only_if(terms_.settled(exprs_.apply(Op::less, exprs_.index(padded), exprs_.given(depth))),
                       substitute(program_, matrix.element, {{matrix.depth, exprs_.index(padded)}}));
    Statement made = builder_.store_ahead(program_.statements[draft.origin], value, indices, type);
    made.origin = draft.origin;
    builder_.padded.insert(builder_.buffers[made.array]);
    std::vector<ExprId> subscripts = made.subscripts;
    subscripts.back() = exprs_.index(matrix.depth);
    matrix.element = terms_.load(made.array, subscripts);
    Substitution(program_, {}, nullptr, Substitution::Renames::all)(made);
    draft.layouts.push_back({.kind = Group::Kind::nest,
                             .statements = {made},
                             .reads = Reads::speculative,
                             .origin = draft.origin,
                             .purpose = "lay a factor out as a matrix"});
  }

  ExprId add_score(ExprId reduction) {
    const IndexId given = program_[reduction].as<Reduce>()->indices[0];
    const IndexId depth = depth_for(given);
    const auto sides = sides_of(builder_, reduction, chain_.row, chain_.column);
    is_fit_ = is_fit_ && sides && program_[reduction].type == chain_.type;
    if (!is_fit_) return reduction;
    const ExprId start = exprs_.given(builder_.request.sizes.steps(given).start);
    Substitution deep = terms_.substitution({{given, exprs_.apply(Op::add, exprs_.index(depth), start)}});
    const std::array elements = {deep(sides->left), deep(sides->right)};
    const bool is_plain =
        std::ranges::is_permutation(program_[sides->item].operands, std::array{sides->left, sides->right}) &&
        program_[sides->item].is(Op::multiply);
    // A score has one value, so this must not depend on the sum that takes it.
    const bool may_round = is_plain && are_all(program_, false, {DType::bfloat16, DType::float16});
    std::array types = {type_for(elements[0], may_round), type_for(elements[1], may_round)};
    if (builder_.is_gpu() && types[0] != types[1]) types = {chain_.type, chain_.type};
    is_fit_ = program_[elements[0]].type == chain_.type && program_[elements[1]].type == chain_.type;
    Chain::Score score{
        {}, {}, add_matrix(elements[0], types[0], depth, true), add_matrix(elements[1], types[1], depth, false)};
    score.may_round = is_plain && are_all(program_, true, {DType::bfloat16, DType::float16});
    score.item = replacing(program_, {{elements[0], chain_.matrices[score.left].element},
                                      {elements[1], chain_.matrices[score.right].element}})(deep(sides->item));
    score.sum = make_reduce(program_, {Reducer::sum, {depth}}, score.item, program_.always);
    const auto known = std::ranges::find(chain_.scores, score.sum, &Chain::Score::sum);
    shares_ = shares_ || known - chain_.scores.begin() < known_scores_;
    if (known == chain_.scores.end()) chain_.scores.push_back(score);
    return score.sum;
  }

  ExprId with_scores(ExprId root) {
    return Rewrite(program_, [&](ExprId id) -> std::optional<ExprId> {
      if (!chain_.is_paired(program_[id])) return id;
      return program_[id].as<Reduce>() ? std::optional(add_score(id)) : std::nullopt;
    })(root);
  }

  ExprId add_total(bool is_wide) {
    std::vector<IndexId> indices = chain_.batch;
    indices.push_back(chain_.row);
    if (is_wide) indices.push_back(chain_.width.value());
    const Statement made =
        builder_.store_ahead(program_.statements[draft.origin], terms_.number(0, chain_.type), indices, chain_.type);
    return terms_.load(made.array, made.subscripts);
  }

  ExprId total_of(Chain::Sum sum) {
    for (Chain::Sum& known : chain_.sums) {
      if (known.weight != sum.weight || known.filter != sum.filter || known.values != sum.values) continue;
      known.may_round = known.may_round && sum.may_round;
      return known.total;
    }
    sum.total = add_total(sum.values.has_value());
    return chain_.sums.emplace_back(sum).total;
  }

  std::optional<ExprId> add_peak(ExprId weight, ExprId filter) {
    const bool is_least = fold_.reducer == Reducer::min;
    const ExprId item = exprs_.select(filter, is_least ? exprs_.apply(Op::negate, weight) : weight,
                                      exprs_.literal(lowest(chain_.type), chain_.type));
    if (is_later(item) || (chain_.peak && chain_.peak->item != item)) return std::nullopt;
    if (!chain_.peak) chain_.peak = {add_total(false), item};
    const ExprId peak = chain_.peak->total;
    if (fold_.reducer != Reducer::logsumexp) return is_least ? exprs_.apply(Op::negate, peak) : peak;
    const ExprId weights = total_of({{}, below_peak(exprs_, *chain_.peak), program_.always, std::nullopt, true, false});
    return exprs_.select(exprs_.apply(Op::isinf, peak), peak,
                         exprs_.apply(Op::add, peak, exprs_.apply(Op::log, weights)));
  }

  std::optional<ExprId> add_sum(ExprId weight, ExprId filter, Substitution& own) {
    const auto scaled = is_later(weight) ? scaled_by_peak(builder_, chain_, weight, filter) : std::nullopt;
    const auto reads_later = [&](ExprId id) { return is_later(id) && (!scaled || id != chain_.peak->total); };
    if (is_later(filter) || any_of(reads_under(program_, {scaled ? scaled->weight : weight}), reads_later))
      return std::nullopt;
    Chain::Sum sum{{},
                   scaled ? scaled->weight : weight,
                   filter,
                   std::nullopt,
                   scaled.has_value(),
                   ends_in_half(program_, program_.statements[origin_].array)};
    if (fold_.values) {
      const ExprId values = own(*fold_.values);
      sum.values = add_matrix(values, type_for(values, sum.may_round), chain_.width.value(), false);
    }
    const ExprId total = total_of(sum);
    std::vector<ExprId> outside;
    if (fold_.outside) outside.push_back(own(*fold_.outside));
    if (scaled && scaled->outside) outside.push_back(*scaled->outside);
    if (outside.empty()) return total;
    const ExprId value = exprs_.apply(Op::multiply, total, terms_.safe(product_of(exprs_, outside)));
    // What stands outside need not be finite where there is no item.
    std::vector<ExprId> conditions = scaled ? scaled->conditions : std::vector<ExprId>{};
    const ExprId empty = conditions.empty() ? terms_.number(0, chain_.type) : total;
    conditions.insert(conditions.begin(), filter);
    if (exprs_.is_true(terms_.all(conditions))) return value;
    const ExprId items =
        total_of({{}, terms_.number(1, chain_.type), terms_.all(conditions), std::nullopt, false, false});
    return exprs_.select(exprs_.apply(Op::equal, items, terms_.number(0, chain_.type)), empty, value);
  }

  bool has_room() {
    const Tuning& tuning = builder_.tuning;
    const std::int64_t products =
        std::ranges::count_if(chain_.sums, [](const Chain::Sum& sum) { return sum.values.has_value(); });
    std::size_t nodes = 0;
    for (const ExprId item : chain_.items())
      exprs_.for_each_under(item, [&](const Expr& expr) { nodes += chain_.is_paired(expr) ? 1 : 0; });
    if (std::ssize(chain_.matrices) > kernel::chain::most_matrices || std::ssize(chain_.sums) > tuning.row_passes ||
        nodes > budget::kernel_nodes || std::ssize(reads_under(program_, chain_.items())) * 8 > tuning.tile_side_bytes)
      return false;
    if (!builder_.is_gpu()) return true;
    const std::int64_t rows = 16 * tuning.chain_warps;
    const double batches = static_cast<double>(points_of(builder_, chain_.batch));
    const double scores =
        batches * static_cast<double>(builder_.count(chain_.row)) * static_cast<double>(builder_.count(chain_.column));
    return (products == 0 ||
            products * builder_.count(*chain_.width) * bytes_of(chain_.type) <= 4 * tuning.chain_width) &&
           staged_bytes(builder_, chain_, rows, 16) <= builder_.request.target.shared_bytes &&
           batches * static_cast<double>(ceil_div(builder_.count(chain_.row), rows)) >=
               static_cast<double>(tuning.chain_blocks) &&
           (chain_.type == DType::float32 || scores >= static_cast<double>(tuning.scalar_scores));
  }

  PlanBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  ProgramBuilder& terms_;
  Definitions& definitions_;
  const RowFold& fold_;
  std::size_t origin_;
  Chain& chain_ = draft.chain;
  std::ptrdiff_t known_scores_ = std::ssize(chain_.scores);
  Values inwards_;   ///< the fold's indices, in terms of the chain's
  Values outwards_;  ///< and back
  bool is_fit_ = true;
  bool shares_ = false;
};

}  // namespace

Draft draft_for(PlanBuilder& builder, const RowFold& fold, std::size_t position, std::size_t origin) {
  const auto twin = [&](IndexId index) { return builder.terms.add_index(builder.count(index)); };
  Draft draft{
      {{}, twin(fold.row), twin(fold.column), std::nullopt, builder.program[fold.weight].type}, position, origin};
  std::ranges::transform(fold.batch, std::back_inserter(draft.chain.batch), twin);
  return draft;
}

std::optional<ExprId> join(PlanBuilder& builder, Definitions& definitions, Draft& draft, const RowFold& fold,
                           std::size_t origin) {
  const Chain& chain = draft.chain;
  const auto count = [&](IndexId index) { return builder.count(index); };
  if (count(fold.row) != count(chain.row) || count(fold.column) != count(chain.column) ||
      builder.program[fold.weight].type != chain.type ||
      !std::ranges::is_permutation(fold.batch, chain.batch, {}, count, count))
    return std::nullopt;
  std::vector<IndexId> batch = fold.batch;
  std::ranges::sort(batch);
  std::size_t orders = 0;
  do {
    if (!std::ranges::equal(batch, chain.batch, {}, count, count)) continue;
    Joiner joiner(builder, definitions, draft, fold, origin);
    if (const auto value = joiner.run(batch)) return draft = std::move(joiner.draft), value;
  } while (++orders < budget::kernel_nodes && std::ranges::next_permutation(batch).found);
  return std::nullopt;
}

}  // namespace ricci::chains
