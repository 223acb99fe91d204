// Several reductions over the same rows, and the map that uses their totals, as one kernel.

#include "graph/contraction_axes.hpp"
#include "graph/reductions.hpp"
#include "ir/substitute.hpp"
#include "schedule/pointwise/pointwise.hpp"
#include "schedule/pointwise/schedule.hpp"

namespace ricci {
namespace {

class Rows {
 public:
  Rows(PlanBuilder& builder, const Assignment& assignment)
      : builder_(builder), program_(builder.program), assignment_(assignment), nest_(builder.request, builder.plan) {}

  bool run() {
    if (builder_.can_fail() || !find_reductions() || !find_indices()) return false;
    lower();
    nest_.arrange(false);
    // A few long rows need more threads than one each, or one block each, would give them.
    const std::int64_t enough_rows =
        builder_.is_gpu() ? builder_.request.target.multiprocessors : builder_.tuning.few_rows;
    if (!nest_.lanes_are_inner() || nest_.reads_crosswise() ||
        (nest_.outer_count() < enough_rows && nest_.inner_count() > builder_.tuning.row_items))
      return false;
    if (!skeleton_.fills_rows)
      nest_.note_calls(nest_.routine.functions.size() - 1, static_cast<double>(nest_.outer_count()));
    builder_.add(builder_.is_gpu() ? on_gpu() : on_cpu(), assignment_.purpose);
    return true;
  }

 private:
  /// Each after those that it uses, which have lesser ids.
  bool find_reductions() {
    offer_reductions(program_, assignment_.statement, [&](const Use& use) {
      if (builder_.hoisted.contains(use.expr)) return true;
      reductions_.insert(use.expr);
      if (!use.guards.empty()) guarded_.insert(use.expr);
      return false;
    });
    const auto is_pass = [&](ExprId id) {
      return suits_skeleton(builder_, program_[id], builder_.tuning.reduce_items) && !is_float_product(program_[id]) &&
             !is_contraction(program_, program_[id]) && (!guarded_.contains(id) || is_harmless(builder_, id));
    };
    return !reductions_.empty() && std::ssize(reductions_) <= builder_.tuning.row_passes &&
           all_of(reductions_, is_pass);
  }

  bool find_indices() {
    const Expr& first = program_[*reductions_.begin()];
    for (const Loop& loop : assignment_.statement.loops)
      (contains(first.free, loop.index) || builder_.count(loop.index) == 1 ? rows_ : along_).push_back(loop.index);
    skeleton_.fills_rows = !along_.empty();
    if (!skeleton_.fills_rows) along_ = first.as<Reduce>()->indices;
    const auto is_row = [&](IndexId index) { return contains(rows_, index) || program_.indices[index].steps_block; };
    const auto runs_alike = [&](IndexId a, IndexId b) {
      return builder_.request.sizes.steps(a) == builder_.request.sizes.steps(b);
    };
    return (skeleton_.fills_rows || reductions_.size() > 1) && all_of(reductions_, [&](ExprId id) {
             const std::vector<IndexId>& own = program_[id].as<Reduce>()->indices;
             return all_of(program_[id].free, is_row) &&
                    std::equal(own.begin(), own.end(), along_.begin(), along_.end(), runs_alike);
           });
  }

  /// A pass's item and filter. With the same indices, the passes share their loads.
  std::pair<ExprId, ExprId> on_shared_indices(const Expr& reduction) {
    const std::vector<IndexId>& own = reduction.as<Reduce>()->indices;
    Values values;
    for (std::size_t k = 0; k < own.size(); ++k) {
      if (own[k] != along_[k]) values[own[k]] = program_.exprs.index(along_[k]);
    }
    Substitution renamed(program_, values);
    for (const auto& [hoisted, stored] : std::map(builder_.hoisted)) {
      Stored moved{stored.buffer, {stored.offset.constant, {}}};
      for (const auto& [index, stride] : stored.offset.coefficients)
        moved.offset.coefficients[values.contains(index) ? program_[values[index]].free[0] : index] += stride;
      builder_.hoisted.emplace(renamed(hoisted), std::move(moved));
    }
    return {renamed(reduction.operands[0]), renamed(reduction.operands[1])};
  }

  void lower() {
    Lowering lowering(builder_, nest_, assignment_.speculative || !guarded_.empty());
    for (const IndexId index : rows_) lowering.add_axis({index}, false);
    for (const IndexId index : along_) lowering.add_axis({index}, true);
    add_store(nest_, lowering, assignment_);
    std::vector<DType>& side = nest_.routine.sides.emplace_back();
    for (const ExprId id : reductions_) side.push_back(program_[id].type);
    std::vector<ExprId> known;
    const auto begin = [&](Role role, DType type) {
      lowering.begin(role, type);
      nest_.routine.functions.back().phase = static_cast<int>(known.size());
      for (std::size_t k = 0; k < known.size(); ++k) lowering.take_total(known[k], k);
    };
    const auto add_pass = [&](ExprId item, ExprId filter, std::string_view reducer) {
      const std::vector<ExprId> derived = derived_in(item);
      const std::size_t first = side.size();
      begin(Role::derive, DType::boolean);
      for (const ExprId id : derived) {
        nest_.emit(Code::output, DType::boolean, {lowering.lower(id)}, static_cast<std::int64_t>(side.size()));
        side.push_back(program_[id].type);
      }
      begin(Role::pass, program_[item].type);
      nest_.routine.functions.back().reducer = reducer;
      for (std::size_t k = 0; k < derived.size(); ++k) lowering.take_staged(derived[k], 0, first + k);
      lowering.deliver(item, filter);
    };
    for (const ExprId id : reductions_) {
      const auto [item, filter] = on_shared_indices(program_[id]);
      const FoldSink fold = fold_of(program_, id, false);
      add_pass(item, filter, fold.reducer);
      skeleton_.pass_bytes = std::max(skeleton_.pass_bytes, fold.bytes());
      known.push_back(id);
    }
    add_pass(assignment_.statement.value, program_.always, "");
  }

  /// The largest parts that are arithmetic on totals alone.
  [[nodiscard]] std::vector<ExprId> derived_in(ExprId item) const {
    std::map<ExprId, bool> answers;
    std::set<ExprId> found;
    const std::function<void(ExprId)> keep = [&](ExprId id) {
      if (program_[id].is_fused()) {
        for (const ExprId factor : program_[id].operands) keep(factor);
      } else if (!program_[id].uniform() && !reductions_.contains(id)) {
        found.insert(id);
      }
    };
    const std::function<bool(ExprId)> is_derived = [&](ExprId id) {
      const Expr& expr = program_[id];
      if (expr.uniform() || expr.as<Reduce>()) return expr.uniform() || reductions_.contains(id);
      if (answers.contains(id)) return answers[id];
      std::vector<ExprId> parts = expr.operands;
      std::erase_if(parts, std::not_fn(std::cref(is_derived)));
      const bool whole = !expr.formula && !expr.as<Load>() && !expr.as<Foreign>() && parts == expr.operands;
      if (!whole) std::for_each(parts.begin(), parts.end(), keep);
      return answers[id] = whole;
    };
    if (is_derived(item)) keep(item);
    return {found.begin(), found.end()};
  }

  Launch on_cpu() {
    deal_to_lanes(builder_.tuning, nest_);
    const std::int64_t grain =
        std::max<std::int64_t>(1, builder_.tuning.task_items / nest_.weight() / nest_.inner_count());
    return nest_.launch(skeleton_, kernel::Grain{grain}, ceil_div(nest_.outer_count(), grain));
  }

  Launch on_gpu() {
    const Tuning& tuning = builder_.tuning;
    Routine& routine = nest_.routine;
    Traversal& traversal = routine.traversal;
    std::int64_t staged_bytes = 1;
    for (std::size_t k = 0; k < routine.accesses.size(); ++k) {
      const auto reads_it = [&](const Function& function) {
        return any_of(function.body, [&](const Instruction& instruction) {
          return instruction.code == Code::access && instruction.detail == static_cast<std::int64_t>(k);
        });
      };
      AffineAccess& access = routine.accesses[k];
      access.staged = access.fetched && std::count_if(routine.functions.begin(), routine.functions.end(), reads_it) > 1;
      if (access.staged) staged_bytes += bytes_of(computed(routine.parameters[access.pointer].type));
    }
    nest_.vectorize(tuning.reduce_packs);
    const int lanes = traversal.lanes;
    if (nest_.lane_extent() % lanes != 0) traversal.lanes = 1;
    std::int64_t packs = nest_.pack_count(nest_.inner_count());
    // Narrow elements leave less time for a thread's fixed costs.
    const std::int64_t wanted = ceil_div(tuning.row_thread_items * (lanes > 4 ? 4 : 1), traversal.lanes);
    const std::int64_t group =
        std::min(ceil_power(std::max(ceil_div(packs, wanted), std::min<std::int64_t>(packs, 4))), tuning.team_threads);
    const std::int64_t each = ceil_div(packs, group);
    skeleton_.holds_row = each <= 4 * wanted && each * traversal.lanes * staged_bytes <= tuning.row_bytes &&
                          each * nest_.weight() <= tuning.row_weight;
    if (skeleton_.holds_row) {
      traversal.packs = static_cast<int>(each);
    } else {
      traversal.lanes = lanes;
      packs = nest_.pack_count(nest_.inner_count());
    }
    skeleton_.group = static_cast<int>(group);
    traversal.threads = static_cast<int>(std::max(group, tuning.small_threads));
    Launch launch = nest_.launch(skeleton_, kernel::rows::GpuSchedule{packs},
                                 ceil_div(nest_.outer_count(), traversal.threads / group));
    launch.shared_bytes = std::ssize(reductions_) * hardware::warp_size * skeleton_.pass_bytes;
    return launch;
  }

  PlanBuilder& builder_;
  Program& program_;
  const Assignment& assignment_;
  Nest nest_;
  std::set<ExprId> reductions_;
  std::set<ExprId> guarded_;
  std::vector<IndexId> rows_;
  std::vector<IndexId> along_;
  skeletons::Rows skeleton_;
};

}  // namespace

bool plan_rows(PlanBuilder& builder, const Assignment& assignment) { return Rows(builder, assignment).run(); }

}  // namespace ricci
