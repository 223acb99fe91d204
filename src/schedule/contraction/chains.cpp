// A chain's scalar functions: see kernels/common/chain.hpp.

#include "graph/contraction_axes.hpp"
#include "graph/extents.hpp"
#include "schedule/contraction/chain_arithmetic.hpp"
#include "schedule/contraction/chain_schedule.hpp"
#include "schedule/contraction/contraction.hpp"
#include "schedule/contraction/masks.hpp"

namespace ricci {
namespace {

class ChainLowering {
 public:
  ChainLowering(PlanBuilder& builder, const Chain& chain)
      : builder_(builder),
        program_(builder.program),
        exprs_(program_.exprs),
        chain_(chain),
        mask_(mask_of(builder, chain)) {}

  void run(std::span<const Statement> statements) {
    for (const IndexId index : chain_.batch) lowering_.add_axis({index}, false);
    lowering_.add_axis({chain_.row}, false, 1);
    lowering_.add_axis({chain_.column}, true, 2);
    if (chain_.width) lowering_.add_axis({*chain_.width}, true, 3);
    lowering_.flatten_choices();
    if (!builder_.is_gpu()) lowering_.blend_choices();
    add_conclusions(statements);
    add_addresses();
    if (!mask_.empty()) add_overlap();
    for (std::size_t k = 0; k < chain_.scores.size(); ++k) {
      if (!is_product(program_, chain_, chain_.scores[k])) add_item(k);
    }
    const std::vector<ExprId> unmasked = items_where(mask_);
    const std::array versions = {items_where({}), with_shared_exponentials(builder_, chain_, unmasked)};
    std::set<ExprId> seen;
    for (const std::vector<ExprId>& items : versions) {
      for (const ExprId root : items) find_leaves(root, seen);
    }
    add_sides();
    add_weights(versions[0], 0);
    add_weights(versions[1], kernel::chain::unmasked);
    nest_.arrange(true);
    if (!mask_.empty()) builder_.note(builder_.statement, "tiles that its mask rules out are skipped");
    schedule_chain(builder_, nest_, chain_,
                   {!mask_.empty(), trusts_scores(builder_, chain_, mask_), versions[1] != unmasked});
  }

 private:
  [[nodiscard]] double points(const std::vector<IndexId>& more) const {
    return static_cast<double>(fixed_count(builder_, chain_.batch).value()) *
           static_cast<double>(fixed_count(builder_, more).value());
  }

  void begin(Role role, int phase, double calls) {
    nest_.note_calls(nest_.routine.functions.size(), calls);
    lowering_.begin(role);
    nest_.routine.functions.back().phase = phase;
  }

  Reg number(std::size_t k) { return nest_.literal(static_cast<std::int64_t>(k), DType::int64); }
  void get(ExprId id, std::size_t k) { lowering_.give(id, lowering_.ask("get", program_[id].type, {number(k)})); }

  void get_totals() {
    for (std::size_t k = 0; k < chain_.sums.size(); ++k) get(chain_.sums[k].total, k);
    if (chain_.peak) get(chain_.peak->total, chain_.sums.size());
  }

  /// What is computed for a row, and serves its whole width.
  void find_factors(ExprId id, std::set<ExprId>& seen) {
    const Expr& expr = program_[id];
    if (expr.formula || (!expr.as<Apply>() && !expr.as<Select>() && !expr.as<Convert>()) || !seen.insert(id).second)
      return;
    if (expr.type == chain_.type && !contains(expr.free, chain_.width.value()) && !expr.is_fused()) {
      if (factors_.size() < kernel::chain::most_factors) factors_.push_back(id);
      return;
    }
    for (const ExprId operand : expr.operands) find_factors(operand, seen);
  }

  void add_conclusions(std::span<const Statement> statements) {
    std::vector<ExprId> values;
    begin(Role::take, kernel::chain::conclusion, points({chain_.row}));
    get_totals();
    for (const Statement& statement : statements) {
      const BufferId buffer = builder_.buffers[statement.array];
      const Affine offset = builder_.offset_of(buffer, statement.subscripts).value();
      if (statement.loops.size() == chain_.batch.size() + 1) {
        lowering_.write(buffer, offset, lowering_.lower(statement.value));
      } else {
        add_stores(nest_, lowering_, {{buffer, offset}});
        values.push_back(statement.value);
      }
    }
    if (!chain_.width) return;
    std::set<ExprId> seen;
    for (const ExprId value : values) find_factors(value, seen);
    begin(Role::take, kernel::chain::factors, points({chain_.row}));
    get_totals();
    for (std::size_t k = 0; k < factors_.size(); ++k)
      lowering_.ask("put", DType::boolean, {number(chain_.sums.size() + 1 + k), lowering_.lower_silently(factors_[k])});
    begin(Role::finish, 0, points({chain_.row, *chain_.width}));
    get_totals();
    for (std::size_t k = 0; k < factors_.size(); ++k) get(factors_[k], chain_.sums.size() + 1 + k);
    std::vector<Reg> results = lowering_.lower(values);
    for (std::size_t k = 0; k < results.size(); ++k)
      results[k] = nest_.convert(results[k], nest_.routine.sinks.stores[k].type);
    nest_.routine.functions.back().type = nest_.type_of(results[0]);
    nest_.emit(Code::result, nest_.type_of(results[0]), results);
  }

  void add_addresses() {
    begin(Role::take, kernel::chain::addresses, points({}));
    for (std::size_t k = 0; k < chain_.matrices.size(); ++k)
      lowering_.ask("put", DType::boolean,
                    {number(k), lowering_.lower(lines_of(builder_, chain_, chain_.matrices[k]).value().offset)});
  }

  void add_overlap() {
    begin(Role::take, kernel::chain::overlap, points({}));
    Corners corners;
    for (std::size_t k = 0; k < corners.size(); ++k) {
      corners[k] = exprs_.index(builder_.terms.add_index(builder_.count(k < 2 ? chain_.row : chain_.column)));
      get(corners[k], k);
    }
    const auto [anywhere, everywhere] = overlap_with(builder_, chain_, mask_, corners);
    const ExprId overlap =
        exprs_.apply(Op::add, exprs_.convert(anywhere, DType::int32), exprs_.convert(everywhere, DType::int32));
    nest_.emit(Code::result, DType::int32, {lowering_.lower_silently(overlap)});
  }

  void add_item(std::size_t k) {
    const Chain::Score& score = chain_.scores[k];
    begin(Role::take, kernel::chain::first_item + static_cast<int>(k),
          points({chain_.row, chain_.column, chain_.matrices[score.left].depth}));
    get(score.sum, 0);
    get(chain_.matrices[score.left].element, 1);
    get(chain_.matrices[score.right].element, 2);
    nest_.emit(Code::result, chain_.type, {lowering_.lower(exprs_.apply(Op::add, score.sum, score.item))});
  }

  /// As `Chain::items`, where these conditions hold.
  std::vector<ExprId> items_where(const Mask& mask) {
    const auto before = [&](ExprId id) -> std::optional<ExprId> {
      if (mask.contains(id)) return exprs_.boolean(mask.at(id));
      return chain_.is_score(id) ? std::optional(id) : std::nullopt;
    };
    Rewrite rewrite(program_, before, [&](ExprId /*original*/, ExprId id) {
      return builder_.is_gpu() && chain_.is_paired(program_[id]) ? without_division(builder_, id) : id;
    });
    std::vector<ExprId> items = chain_.items();
    for (ExprId& item : items) item = rewrite(item);
    return items;
  }

  /// The largest parts that belong to the row alone, or to the column. Those of the indices alone cost less to compute
  /// again.
  void find_leaves(ExprId id, std::set<ExprId>& seen) {
    const Expr& expr = program_[id];
    const bool is_peak = chain_.peak && id == chain_.peak->total;
    if (expr.uniform() || (expr.formula && !is_inexact(expr.type)) || is_peak || chain_.is_score(id) ||
        !seen.insert(id).second)
      return;
    if (!chain_.is_paired(expr) && !expr.is_fused())
      return leaves_[contains(expr.free, chain_.column) ? 1 : 0].push_back(id);
    for (const ExprId operand : expr.operands) find_leaves(operand, seen);
  }

  void add_sides() {
    for (std::size_t side = 0; side < leaves_.size(); ++side) {
      begin(Role::stage, static_cast<int>(side), points({side == 0 ? chain_.row : chain_.column}));
      std::vector<DType>& types = nest_.routine.sides.emplace_back();
      for (const ExprId id : leaves_[side]) {
        nest_.emit(Code::output, DType::boolean, {lowering_.lower_silently(id)}, std::ssize(types));
        types.push_back(program_[id].type);
      }
    }
  }

  void begin_pair(int phase) {
    begin(Role::weigh, phase, phase < kernel::chain::unmasked ? 0 : points({chain_.row, chain_.column}));
    for (std::size_t side = 0; side < leaves_.size(); ++side) {
      for (std::size_t k = 0; k < leaves_[side].size(); ++k) lowering_.take_staged(leaves_[side][k], side, k);
    }
    for (std::size_t k = 0; k < chain_.scores.size(); ++k)
      lowering_.give(chain_.scores[k].sum, lowering_.ask("score", chain_.type, {number(k)}));
  }

  void put(std::size_t k, ExprId filter, ExprId weight) {
    const Reg passes = lowering_.lower(filter);
    lowering_.ask("put", DType::boolean, {number(k), lowering_.lower(builder_.terms.only_if(filter, weight)), passes});
    for (Instruction& instruction : nest_.routine.functions.back().body) {
      const bool is_exp = instruction.code == Code::apply && instruction.detail == static_cast<int>(Op::exp) &&
                          instruction.type == DType::float32;
      if (is_exp && is_rough_) instruction.name = "rough";
    }
  }

  void add_weights(std::span<const ExprId> items, int first_phase) {
    if (chain_.peak) {
      begin_pair(first_phase + kernel::chain::peaks);
      put(0, program_.always, items[0]);
    }
    begin_pair(first_phase + kernel::chain::weights);
    if (chain_.peak) {
      lowering_.give(items[0], lowering_.ask("item", chain_.type));
      lowering_.give(chain_.peak->total, lowering_.ask("shift", chain_.type));
      items = items.subspan(1);
    }
    for (std::size_t k = 0; k < chain_.sums.size(); ++k) put(k, items[2 * k], items[2 * k + 1]);
  }

  PlanBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Chain& chain_;
  Mask mask_;
  bool is_rough_ = may_be_rough(builder_, chain_);
  Nest nest_{builder_.request, builder_.plan};
  Lowering lowering_{builder_, nest_};
  std::array<std::vector<ExprId>, 2> leaves_;
  std::vector<ExprId> factors_;
};

}  // namespace

void plan_chain(PlanBuilder& builder, const Chain& chain, std::span<const Statement> statements) {
  ChainLowering(builder, chain).run(statements);
}

}  // namespace ricci
