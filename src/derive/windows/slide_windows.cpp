#include "derive/windows/slide_windows.hpp"

#include "derive/enclosure.hpp"
#include "derive/sums.hpp"
#include "derive/tabulate.hpp"
#include "derive/windows/fixed_width.hpp"
#include "derive/windows/own_mean.hpp"
#include "derive/windows/ranges.hpp"
#include "derive/windows/readers.hpp"
#include "ir/contents.hpp"
#include "ir/dependence.hpp"
#include "ir/extremes.hpp"
#include "ir/interruption.hpp"

namespace ricci {
namespace windows {
namespace {

class Slider {
 public:
  explicit Slider(const SizedProgram& given)
      : copy_(given), binding_(given.binding()), regroups_(given.regroups), tuning_(given.tuning) {}

  std::optional<Program> run() {
    Items tree = rewritten(tree_of(program_), {}, true);
    return count_ > 0 ? std::optional(copy_.finish(std::move(tree))) : std::nullopt;
  }

 private:
  /// A statement whose windows are being replaced.
  struct Job {
    WindowReader reader;
    const Enclosure& around;
    std::optional<std::size_t> fallible;  ///< its position, if it can fail
    Rewrite* rewrite = nullptr;
  };

  /// Without `are_bound`, the statements are new, and cannot fail.
  Items rewritten(Items items, const Enclosure& around, bool are_bound) {
    Items made;
    WindowReaders readers(builder_, made);
    for (Item& item : items) {
      Interruptible::poll();
      if (const Statement* const statement = item.statement();
          statement && (!are_bound || binding_.runs(program_, *statement))) {
        readers.add(reader_of(*statement, around, are_bound && binding_.can_fail[statement->origin]));
        continue;
      }
      readers.flush();
      if (Control* const control = item.control(); control && are_bound) {
        std::set<ArrayId> written = arrays_written(control->body);
        control->body = rewritten(std::move(control->body), around.inside(*control, made, written), true);
      }
      made.push_back(std::move(item));
    }
    readers.flush();
    return made;
  }

  WindowReader reader_of(const Statement& written, const Enclosure& around, bool can_fail) {
    Job job{{written, {}, {}}, around, can_fail ? std::optional(written.origin) : std::nullopt};
    Rewrite rewrite(program_, [&](ExprId id) -> std::optional<ExprId> {
      if (exprs_[id].formula) return id;
      return exprs_[id].as<Reduce>() ? replacement(job, id) : std::nullopt;
    });
    job.rewrite = &rewrite;
    Statement statement = written;
    rewrite(statement);
    job.reader.statement = statement;
    job.reader.ahead = rewritten(std::move(job.reader.ahead), around, false);
    const auto reduces = [&](ExprId part) { return builder_.has_reduction(part); };
    job.reader.is_map = count_ > 0 && !can_fail && !any_of(parts_of(program_, statement), reduces) &&
                        program_.are_fixed(statement.loops) &&
                        independent_indices(program_, statement).size() == statement.loops.size();
    return std::move(job.reader);
  }

  std::optional<ExprId> replacement(Job& job, ExprId reduction) {
    const Expr& expr = exprs_[reduction];
    const Reduce& reduce = *expr.as<Reduce>();
    if (reduce.is_probe || reduce.is_shared) return reduction;
    if (!is_fold(reduce.reducer)) return std::nullopt;
    const bool can_fail = job.fallible && has_unproved_site(*job.fallible, reduction);
    if (const auto band =
            can_fail || program_.is_in_order(reduce) ? std::nullopt : within_its_band(builder_, reduction)) {
      ++count_;
      return (*job.rewrite)(*band);
    }
    if ((rounds_as_grouped(expr) && (!regroups_ || program_.is_in_order(reduce))) || count_ >= budget::tables)
      return std::nullopt;
    std::vector<ExprId> forms = {reduction};
    if (const auto fixed = with_fixed_widths(builder_, reduction); fixed && fixed != reduction)
      forms.insert(forms.begin(), *fixed);
    for (const ExprId form : forms) {
      // An index that has been shifted is shifted back.
      const ExprId inner = reduction_in(form);
      for (const bool is_hoisted : {true, false}) {
        const auto window = find(job, reduction, inner, is_hoisted);
        if (!window) continue;
        const WindowValue made = summarise(job, reduction, *window, is_hoisted);
        return finish(job, reduction, {replacing(program_, {{inner, made.value}})(form), made.is_doubtful});
      }
    }
    return std::nullopt;
  }

  /// The one in what `with_fixed_widths` gives.
  ExprId reduction_in(ExprId id) {
    while (!exprs_[id].as<Reduce>())
      id = *std::ranges::find_if(exprs_[id].operands, [&](ExprId operand) { return !exprs_[operand].formula; });
    return id;
  }

  /// With `is_hoisted`, one that can be summarised before all blocks.
  std::optional<Window> find(const Job& job, ExprId written, ExprId reduction, bool is_hoisted) {
    const Enclosure& around = job.around;
    if (is_hoisted ? !around.before : !around.is_on_host || around.indices.size() >= most_host_loops)
      return std::nullopt;
    const Window::Place place =
        is_hoisted ? Window::Place{*around.written, {}} : Window::Place{{job.reader.statement.array}, around.indices};
    const bool has_several = exprs_[reduction].as<Reduce>()->indices.size() > 1;
    // A short axis is best left to a plain reduction, which only some monoids have.
    for (const std::int64_t least :
         has_several ? std::vector<std::int64_t>{tuning_.reduce_items, 2} : std::vector<std::int64_t>{2}) {
      auto window = Window::find(builder_, tuning_, reduction, place, least);
      if (!window) continue;
      bool pays = true;
      const auto try_items = [&](const WindowItems& items) {
        pays = pays && window->pays_for(axes_of(*window, items));
        return items.monoid.lift(exprs_, items.values, items.filter);
      };
      if (value_of(builder_, *window, source_of(job, written, *window, try_items)) && pays) return window;
    }
    return std::nullopt;
  }

  static std::vector<IndexId> axes_of(const Window& window, const WindowItems& items) {
    std::vector<ExprId> all = items.values;
    all.push_back(items.filter);
    return window.axes_of(all);
  }

  WindowSource source_of(const Job& job, ExprId written, const Window& window,
                         std::function<WindowSummary(const WindowItems&)> summary_of) {
    const auto can_fail = [this, position = job.fallible, written, whole = window.reduction](ExprId id) {
      return position && has_unproved_site(*position, id == whole ? written : id);
    };
    const auto is_mean = [this, whole = window.reduction](ExprId item, ExprId centre) {
      return is_own_mean(builder_, exprs_[whole], item, centre);
    };
    return {std::move(summary_of), can_fail, is_mean};
  }

  bool has_unproved_site(std::size_t position, ExprId root) {
    return any_of(uses_in(program_, builder_.statement({}, {}, root, {})), [&](const Use& use) {
      const Expr& expr = exprs_[use.expr];
      const std::size_t sites = expr.as<Require>()                             ? 1
                                : expr.as<Load>() && !expr.as<Load>()->covered ? expr.operands.size()
                                                                               : 0;
      for (std::size_t axis = 0; axis < sites; ++axis) {
        if (!binding_.is_proved({position, use.expr, axis})) return true;
      }
      return false;
    });
  }

  WindowValue summarise(Job& job, ExprId written, const Window& window, bool is_hoisted) {
    ++count_;
    Items hoisted;
    SweepWriter sweeps(builder_, is_hoisted ? hoisted : job.reader.ahead, job.reader.statement);
    std::map<std::vector<ExprId>, std::pair<WindowMonoid, WindowSummary>> known;
    const auto summary_of = [&](const WindowItems& items) {
      std::vector<ExprId> key = items.values;
      key.push_back(items.filter);
      const auto found = known.find(key);
      if (found != known.end() && found->second.first == items.monoid) return found->second.second;
      return (known[key] = {items.monoid, summary(sweeps, window, items, is_hoisted ? nullptr : &job.reader.tables)})
          .second;
    };
    WindowValue made = value_of(builder_, window, source_of(job, written, window, summary_of)).value();
    if (!window.slides[0].has_fixed_width())
      made.is_doubtful = exprs_.either(is_left_over(builder_, window.slides[0], tuning_.range_block), made.is_doubtful);
    if (is_hoisted) std::ranges::move(rewritten(std::move(hoisted), {}, false), std::back_inserter(*job.around.before));
    return made;
  }

  /// Takes one slide after another. The last one's table is left to `pending`, if there is one.
  WindowSummary summary(SweepWriter& sweeps, const Window& window, const WindowItems& items,
                        std::vector<PendingTable>* pending) {
    const std::vector<IndexId> axes = axes_of(window, items);
    SummaryLine line = sweeps.line_of(window, items, axes);
    std::vector<ExprId> subscripts;
    for (const IndexId axis : axes) subscripts.push_back(builder_.position_of(axis));
    for (const Slide& slide : window.slides) {
      line.along = static_cast<std::size_t>(std::ranges::find(axes, slide.position) - axes.begin());
      subscripts[line.along] = slide.first;
      if (!slide.has_fixed_width()) {
        line.summary = summary_of_range(sweeps, line, slide, tuning_.range_block);
        continue;
      }
      const SummaryLine table = table_for(sweeps, line, slide);
      if (pending && &slide == &window.slides.back()) {
        pending->push_back({table, line, slide});
      } else {
        fill_table(sweeps, table, line, slide);
      }
      line = table;
    }
    Values here;
    for (std::size_t k = 0; k < axes.size(); ++k) here[line.axes[k]] = subscripts[k];
    return sweeps.at(line.summary, here);
  }

  /// The reduction's value, which is the loop's where it is in doubt.
  ExprId finish(Job& job, ExprId reduction, const WindowValue& made) {
    const Expr& expr = exprs_[reduction];
    Rewrite& rewrite = *job.rewrite;
    if (exprs_.is_false(made.is_doubtful)) return rewrite(made.value);
    const ExprId is_doubtful = rewrite(made.is_doubtful);
    // With a range that is empty otherwise, no plan takes it for work.
    std::vector<ExprId> operands;
    for (const ExprId operand : expr.operands) operands.push_back(rewrite(operand));
    const std::array bounds = {operands[2], operands[3]};
    operands[3] = exprs_.select(is_doubtful, bounds[1], bounds[0]);
    const ExprId loop =
        Substitution(program_).rebind(exprs_.make(expr.node, expr.type, std::move(operands), expr.span));
    return exprs_.make(Sequence{}, expr.type,
                       {bounds[0], bounds[1], exprs_.select(is_doubtful, loop, rewrite(made.value))});
  }

  ProgramCopy copy_;
  Program& program_ = copy_.program;
  Exprs& exprs_ = program_.exprs;
  ProgramBuilder& builder_ = copy_.builder;
  const Binding& binding_;
  bool regroups_;
  const Tuning& tuning_;
  std::size_t count_ = 0;
};

}  // namespace
}  // namespace windows

std::optional<Program> slide_windows(const SizedProgram& given) {
  // The whole program describes a fault by a piece's own indices, which sliding cuts into blocks.
  if (given.program.describe_in_whole && contains(given.binding().can_fail, true)) return std::nullopt;
  const std::optional<Program> summed = with_sums(given);
  const SizedProgram source = given.with(summed ? *summed : given.program, given.binding());
  auto made = windows::Slider(source).run();
  // Two copies of a window could be grouped differently.
  const auto shared = made ? share_repeats(source) : std::nullopt;
  if (!shared) return made;
  return windows::Slider(given.with(*shared)).run();
}

std::optional<Program> unclip_windows(const SizedProgram& given) {
  const Program& program = given.program;
  const auto varies = [&](const Expr& expr) { return has_varying_range(program, expr); };
  const auto has_any = [&](const Statement& statement) { return any_in(program, statement, varies); };
  if (!any_of(program.statements, has_any)) return std::nullopt;
  ProgramCopy copy(given);
  Program& made = copy.program;
  bool has_changed = false;
  const auto is_wide = [&](IndexId index) {
    return !made.is_fixed(index) &&
           most_count(made, copy.sizes, made.indices[index].range) >= given.tuning.sliding_items;
  };
  const auto unclip = [&](ExprId /*original*/, ExprId id) {
    const auto* const reduce = made[id].as<Reduce>();
    const auto fixed = reduce && is_fold(reduce->reducer) && any_of(reduce->indices, is_wide)
                           ? windows::with_fixed_widths(copy.builder, id)
                           : std::nullopt;
    has_changed = has_changed || fixed;
    return fixed.value_or(id);
  };
  const Binding& binding = given.binding();
  for (std::size_t k = 0; k < made.statements.size(); ++k) {
    if (!binding.can_fail[k] && binding.runs(program, program.statements[k]))
      Rewrite(made, nullptr, unclip)(made.statements[k]);
  }
  return has_changed ? std::optional(std::move(made)) : std::nullopt;
}

}  // namespace ricci
