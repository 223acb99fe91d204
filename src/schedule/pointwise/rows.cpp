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
      : builder_(builder),
        program_(builder.program),
        assignment_(assignment),
        nest_(builder.request, builder.plan),
        lowering_(builder, nest_, assignment.shape.is_guarded),
        reductions_(assignment.totals()) {}

  void run() {
    skeleton_.fills_rows = !assignment_.values(true).empty();
    skeleton_.concludes = skeleton_.fills_rows && !assignment_.values(false).empty();
    if (!builder_.is_gpu()) lowering_.blend_choices();
    lower();
    nest_.arrange(false);
    nest_.put_lanes_on_inner();
    builder_.add(builder_.is_gpu() ? on_gpu() : on_cpu(), assignment_.purpose);
    if (skeleton_.sums_columns) combine_parts();
  }

 private:
  void add_targets() {
    std::map<ArrayId, std::size_t> summed_axes;
    for (const Statement& sum : assignment_.column_sums) {
      program_.exprs.for_each_under(sum.value, [&](const Expr& expr) {
        const auto* const load = expr.as<Reduce>() ? program_[expr.operands[0]].as<Load>() : nullptr;
        if (load) summed_axes[load->array] = expr.as<Reduce>()->indices.size();
      });
    }
    for (std::size_t k = 0; k < assignment_.statements.size(); ++k) {
      const Statement& statement = assignment_.statements[k];
      if (assignment_.shape.is_inner(statement) != skeleton_.fills_rows) continue;
      const bool is_summed = summed_axes.contains(statement.array);
      add_stores(nest_, lowering_,
                 {is_summed ? first_part(statement, summed_axes[statement.array]) : assignment_.targets[k]});
      nest_.routine.accesses.back().summed = is_summed;
    }
    skeleton_.sums_columns = !partials_.empty();
  }

  /// In place of a table of items, whose first axes are the rows. Only the schedule will say how many parts there are.
  Stored first_part(const Statement& items, std::size_t rows) {
    std::vector<std::int64_t> shape = builder_.request.sizes.shape(items.array);
    std::vector<ExprId> element = items.subscripts;
    shape.erase(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(rows) - 1);
    element.erase(element.begin(), element.begin() + static_cast<std::ptrdiff_t>(rows) - 1);
    shape[0] = 1;
    element[0] = program_.exprs.integer(0);
    const BufferId buffer = partials_[items.array] = builder_.add_scratch(program_[items.value].type, shape);
    return {buffer, builder_.offset_of(buffer, element).value()};
  }

  void combine_parts() {
    ProgramBuilder& terms = builder_.terms;
    Rewrite over_parts(program_, [&](ExprId id) -> std::optional<ExprId> {
      const Expr& sum = program_[id];
      const Expr* const item = sum.as<Reduce>() ? &program_[sum.operands[0]] : nullptr;
      if (!item || !item->as<Load>() || !partials_.contains(item->as<Load>()->array)) return std::nullopt;
      const BufferId buffer = partials_[item->as<Load>()->array];
      builder_.plan.buffers[buffer].shape[0] = parts_;
      const IndexId part = terms.add_index(parts_);
      std::vector element(item->operands.begin() + std::ssize(sum.as<Reduce>()->indices) - 1, item->operands.end());
      element[0] = terms.exprs.index(part);
      return make_reduce(program_, {Reducer::sum, {part}, sum.as<Reduce>()->continues},
                         terms.load(builder_.add_array(buffer), element), program_.always);
    });
    std::vector<Statement> nest(assignment_.column_sums.begin(), assignment_.column_sums.end());
    for (Statement& statement : nest) over_parts(statement);
    plan_nest(builder_, nest, "combine the parts of the sums across its rows");
  }

  void lower() {
    const Shape& shape = assignment_.shape;
    for (const IndexId index : shape.outer) lowering_.add_axis({index}, false);
    for (const IndexId index : shape.inner) lowering_.add_axis({index}, true);
    add_targets();
    std::vector<DType>& side = nest_.routine.sides.emplace_back();
    for (const ExprId id : reductions_) side.push_back(program_[id].type);
    if (!builder_.is_gpu()) choose_kept_pass();
    if (skeleton_.kept_pass >= 0) side.push_back(program_[shape.passes[skeleton_.kept_pass].item].type);

    for (const Pass& pass : shape.passes) {
      const FoldSink fold = fold_of(program_, pass.reduction, false);
      begin_pass({pass.item}, fold.reducer);
      lowering_.deliver({&pass, 1});
      skeleton_.pass_bytes = std::max(skeleton_.pass_bytes, fold.bytes());
      ++phase_;
    }
    const std::vector<ExprId> values = assignment_.values(skeleton_.fills_rows);
    begin_pass(values, "");
    nest_.emit(Code::deliver, DType::boolean, lowering_.lower(values));
    if (!skeleton_.fills_rows)
      nest_.note_calls(nest_.routine.functions.size() - 1, static_cast<double>(nest_.outer_count()));
    if (!skeleton_.concludes) return;

    begin(Role::conclude, DType::boolean);
    const std::vector<Reg> elements = lowering_.lower(assignment_.values(false));
    for (std::size_t k = 0; const Stored& target : assignment_.targets_at(false))
      lowering_.write(target.buffer, target.offset, elements[k++]);
  }

  /// The first whose items are costly and needed again, as a softmax's exponentials are.
  void choose_kept_pass() {
    const Shape& shape = assignment_.shape;
    if (shape.inner.size() > 1 || builder_.count(shape.inner[0]) > kernel::rows::kept_items) return;
    std::vector<ExprId> later = assignment_.values(true);
    for (std::size_t k = shape.passes.size(); k-- > 0; later.push_back(shape.passes[k].item)) {
      const Expr& item = program_[shape.passes[k].item];
      const auto has_it = [&](ExprId root) {
        return program_.exprs.any_under(root, [&](const Expr& part) { return &part == &item; });
      };
      const auto is_costly = [&](const Expr& part) { return is_call(part) && depends_on(part, shape.inner); };
      if (program_.exprs.is_true(shape.passes[k].filter) && !item.is_fused() && kind_of(item.type) == Kind::real &&
          program_.exprs.any_under(shape.passes[k].item, is_costly) && any_of(later, has_it))
        skeleton_.kept_pass = static_cast<int>(k);
    }
  }

  /// A function that knows the totals so far.
  void begin(Role role, DType type) {
    lowering_.begin(role, type);
    nest_.routine.functions.back().phase = static_cast<int>(phase_);
    for (std::size_t k = 0; k < phase_; ++k) lowering_.take_total(reductions_[k], k);
  }

  /// What its values need of the totals alone is computed once for the row.
  void begin_pass(const std::vector<ExprId>& values, std::string_view reducer) {
    std::vector<DType>& side = nest_.routine.sides[0];
    const std::vector<ExprId> derived = derived_in(values);
    const std::size_t first = side.size();
    begin(Role::derive, DType::boolean);
    for (const ExprId id : derived) {
      nest_.emit(Code::output, DType::boolean, {lowering_.lower(id)}, static_cast<std::int64_t>(side.size()));
      side.push_back(program_[id].type);
    }
    begin(Role::pass, program_[values[0]].type);
    nest_.routine.functions.back().reducer = reducer;
    for (std::size_t k = 0; k < derived.size(); ++k) lowering_.take_staged(derived[k], 0, first + k);
    const bool has_items = phase_ < reductions_.size() || skeleton_.fills_rows;
    if (has_items && skeleton_.kept_pass >= 0 && std::cmp_less(skeleton_.kept_pass, phase_))
      lowering_.take_staged(assignment_.shape.passes[skeleton_.kept_pass].item, 0, reductions_.size());
  }

  /// Whether it is one element for a whole row, and the row is so long that waiting for that costs little.
  [[nodiscard]] bool is_read_once(const Expr& expr) const {
    const Shape& shape = assignment_.shape;
    return expr.as<Load>() && !depends_on(expr, shape.inner) && !builder_.computed.contains(expr.as<Load>()->array) &&
           builder_.offset_of(builder_.buffers[expr.as<Load>()->array], expr.operands) &&
           (!builder_.is_gpu() ||
            nest_.point_count() / fixed_count(builder_, shape.outer).value() > builder_.tuning.row_items / 4);
  }

  /// The largest parts that are arithmetic on totals and such elements alone.
  [[nodiscard]] std::vector<ExprId> derived_in(const std::vector<ExprId>& values) const {
    std::map<ExprId, bool> answers;
    std::set<ExprId> found;
    const std::function<void(ExprId)> keep = [&](ExprId id) {
      if (program_[id].is_fused()) {
        for (const ExprId factor : program_[id].operands) keep(factor);
      } else if (!program_[id].uniform() && !(program_[id].as<Load>() && builder_.is_gpu()) &&
                 !contains(reductions_, id)) {
        found.insert(id);
      }
    };
    const std::function<bool(ExprId)> is_derived = [&](ExprId id) {
      const Expr& expr = program_[id];
      if (expr.uniform() || expr.as<Reduce>()) return expr.uniform() || contains(reductions_, id);
      if (is_read_once(expr)) return true;
      if (answers.contains(id)) return answers[id];
      std::vector<ExprId> parts = expr.operands;
      std::erase_if(parts, std::not_fn(std::cref(is_derived)));
      const bool whole = !expr.formula && !expr.as<Load>() && !expr.as<Foreign>() && parts == expr.operands;
      if (!whole) std::for_each(parts.begin(), parts.end(), keep);
      return answers[id] = whole;
    };
    for (const ExprId value : values) {
      if (is_derived(value)) keep(value);
    }
    return {found.begin(), found.end()};
  }

  Launch on_cpu() {
    deal_to_lanes(builder_.tuning, nest_);
    const Tuning& tuning = builder_.tuning;
    std::int64_t grain = std::max<std::int64_t>(1, tuning.task_items / nest_.weight() / nest_.inner_count());
    if (skeleton_.sums_columns) {
      const std::int64_t even = std::min(ceil_div(nest_.outer_count(), tuning.summed_parts), tuning.part_items);
      grain = std::max({grain, tuning.summed_rows, even});
    }
    parts_ = ceil_div(nest_.outer_count(), grain);
    return nest_.launch(skeleton_, kernel::Grain{grain}, parts_);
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
    // Narrow elements leave less time for a thread's fixed costs, unless there are several of each.
    const std::int64_t inputs = std::ranges::count_if(routine.accesses, &AffineAccess::staged);
    const std::int64_t items = skeleton_.sums_columns ? tuning.summed_items
                                                      : tuning.row_thread_items * (lanes <= 4   ? 1
                                                                                   : inputs > 1 ? 2
                                                                                                : 4);
    const std::int64_t wanted = ceil_div(items, traversal.lanes);
    std::int64_t group =
        std::min(ceil_power(std::max(ceil_div(packs, wanted), std::min<std::int64_t>(packs, 4))), tuning.team_threads);
    const std::int64_t each = ceil_div(packs, group);
    skeleton_.holds_row = each <= 4 * wanted && each * traversal.lanes * staged_bytes <= tuning.row_bytes &&
                          each * nest_.weight() <= tuning.row_weight;
    if (skeleton_.holds_row) {
      traversal.packs = static_cast<int>(each);
    } else {
      // Several blocks then share a multiprocessor, and fill each other's waits.
      group = std::min(group, std::max(tuning.team_threads / 2, hardware::warp_size));
      traversal.lanes = lanes;
      packs = nest_.pack_count(nest_.inner_count());
    }
    skeleton_.group = static_cast<int>(group);
    traversal.threads = static_cast<int>(std::max(group, tuning.small_threads));
    const std::int64_t in_block = traversal.threads / group;
    std::int64_t blocks = ceil_div(nest_.outer_count(), in_block);
    if (skeleton_.sums_columns) {
      traversal.residents = static_cast<int>(std::max<std::int64_t>(1, tuning.summed_threads / traversal.threads));
      blocks =
          std::min(ceil_div(blocks, tuning.summed_rows), builder_.request.target.multiprocessors * traversal.residents);
    }
    parts_ = blocks * in_block;
    Launch launch = nest_.launch(skeleton_, kernel::rows::GpuSchedule{packs, parts_}, blocks);
    launch.shared_bytes = std::ssize(reductions_) * hardware::warp_size * skeleton_.pass_bytes;
    return launch;
  }

  PlanBuilder& builder_;
  Program& program_;
  const Assignment& assignment_;
  Nest nest_;
  Lowering lowering_;
  std::vector<ExprId> reductions_;
  std::size_t phase_ = 0;
  skeletons::Rows skeleton_;
  std::map<ArrayId, BufferId> partials_;
  std::int64_t parts_ = 0;
};

}  // namespace

void plan_rows(PlanBuilder& builder, const Assignment& assignment) { Rows(builder, assignment).run(); }

}  // namespace ricci
