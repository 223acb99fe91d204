#include "derive/sequences/reader.hpp"

#include "derive/probes.hpp"
#include "derive/sequences/groups.hpp"
#include "derive/sequences/simplify.hpp"
#include "ir/contents.hpp"
#include "ir/dependence.hpp"
#include "ir/interruption.hpp"
#include "tuning/rounding.hpp"

namespace ricci::sequences {
namespace {

/// Of statements that are made for others. Only sequences inside sequences get that far.
constexpr int deepest = 40;

}  // namespace

void Reader::run() && {
  if (depth_ < deepest && !open_uses().empty()) {
    simplify(builder_, statement_);
    const auto shares = [&](const Use& use) {
      return is_read(exprs_[use.expr]) ? share_sequence(use) : share_search(use);
    };
    while (!is_done_ && any_of(open_uses(), shares)) Interruptible::poll();
  }
  if (!is_done_) made_.emplace_back(std::move(statement_));
}

std::vector<Use> Reader::open_uses() const {
  std::vector<Use> found;
  offer_reductions(program_, statement_, [&](const Use& use) {
    const Reduce& reduce = *exprs_[use.expr].as<Reduce>();
    if (!reduce.is_shared && !is_fold(reduce.reducer) && !program_.is_in_order(reduce)) found.push_back(use);
    return reduce.is_probe || reduce.is_shared;
  });
  return found;
}

Readers Reader::readers_like(ExprId read) const {
  Readers found;
  offer_reductions(program_, statement_, [&](const Use& use) {
    const Expr& expr = exprs_[use.expr];
    std::vector<ExprId>& own = is_read(expr) ? found.reads : found.lengths;
    if (expr.as<Reduce>()->is_probe || program_.is_in_order(*expr.as<Reduce>()) || contains(own, use.expr)) return true;
    const bool is_one = is_count(program_, expr) ? pass_alike(builder_, read, use.expr)
                                                 : is_read(expr) && are_alike(builder_, read, use.expr);
    if (is_one) own.push_back(use.expr);
    return is_one;
  });
  // The answer to a length has the sequence's rows, even those that its filter lacks.
  const std::vector<IndexId> loops = indices_of(statement_.loops);
  for (const Use& use : uses_in(program_, statement_)) {
    const auto is_bound = [&](IndexId row) {
      return around_.indices.contains(row) || contains(loops, row) || contains(use.within, row);
    };
    if (contains(found.lengths, use.expr) && !all_of(rows_of(program_, exprs_[read]), is_bound))
      std::erase(found.lengths, use.expr);
  }
  return found;
}

bool Reader::is_ready(ExprId id, bool is_hoisted) const {
  return !intersect(arrays_read(program_, id), is_hoisted ? *around_.written : std::set{statement_.array});
}

Ahead Reader::ahead_of(bool is_hoisted) {
  return {builder_, tuning_, statement_, is_hoisted ? std::set<IndexId>{} : around_.indices,
          [this, is_hoisted](Item item) { add_ahead(std::move(item), is_hoisted); }};
}

void Reader::add_ahead(Item item, bool is_hoisted) {
  Items& made = is_hoisted ? *around_.before : made_;
  RICCI_ASSERT(!is_hoisted || !intersect(arrays_read(program_, {&item, 1}), *around_.written));
  if (!is_hoisted && around_.written) around_.written->merge(arrays_written({&item, 1}));
  if (item.control()) return made.push_back(std::move(item));
  const Enclosure nothing;
  Reader(builder_, tuning_, *item.statement(), false, is_hoisted ? nothing : around_, made, depth_ + 1).run();
}

bool Reader::can_descend(const Ahead& here, const Readers& readers) {
  return all_of(readers.reads, [&](ExprId read) {
    const std::vector<IndexId> axes = here.axes_of({read});
    const ExprId position = exprs_[read].operands.back();
    return is_ready(read, false) && here.has_room(axes) && (around_.is_on_host || axes.empty()) &&
           !exprs_.any_under(position, is_read) && with_finite_ranges(builder_, position);
  });
}

std::optional<Reader::Site> Reader::site_for(const std::vector<ExprId>& values, std::optional<IndexId> own,
                                             std::int64_t work) {
  for (const bool is_hoisted : {true, false}) {
    if (is_hoisted ? !around_.before : !around_.is_on_host) continue;
    const Site site{ahead_of(is_hoisted), is_hoisted};
    const std::vector<IndexId> axes = site.ahead.axes_of(values, own);
    const auto is_ready_there = [&](ExprId id) { return is_ready(id, is_hoisted); };
    if (!all_of(values, is_ready_there) || !site.ahead.has_room(axes, is_hoisted ? 1 : 0)) continue;
    // A small step is better left to one thread than given launches.
    const std::int64_t all = saturating_product(std::array{builder_.sizes.points(axes), work});
    if (is_hoisted || around_.indices.empty() || depth_ > 0 || all >= tuning_.host_items) return site;
  }
  return std::nullopt;
}

bool Reader::is_costly(const Line& line) const {
  const auto is_long = [&](const Expr& expr) {
    const auto* const reduce = expr.as<Reduce>();
    if (!reduce) return expr.as<Foreign>() != nullptr;
    return !is_fold(reduce->reducer) || !program_.are_fixed(reduce->indices) ||
           builder_.sizes.points(reduce->indices) > tuning_.reduce_items;
  };
  return exprs_.any_under(line.item, is_long) || exprs_.any_under(line.filter, is_long);
}

/// Returns false if its items cannot be evaluated ahead.
bool Reader::make_safe(Line& line, const Use& use, const Readers& readers, bool is_exact) {
  const auto is_its_own = [&](const Guard& guard) {
    return exprs_[guard.condition].uniform() || readers.has_length(program_, guard.condition) ||
           exprs_.any_under(guard.condition, is_read);
  };
  // The user's C++ must not see what a branch would have kept from it.
  if ((has_foreign(exprs_, line.item) || has_foreign(exprs_, line.filter)) && !all_of(use.guards, is_its_own))
    return false;
  if ((is_exact && !can_fail_ && use.guards.empty() && around_.indices.empty() && use.within.empty()) ||
      cannot_fail(builder_, as_fold(program_, line.index, line.item, line.filter, {})))
    return true;
  const auto item = with_finite_ranges(builder_, line.item);
  const auto filter = with_finite_ranges(builder_, line.filter);
  if (!item || !filter) return false;
  line.item = builder_.safe(*item);
  line.filter = builder_.safe(*filter);
  return true;
}

void Reader::store_items(Ahead& ahead, Line& line) {
  const std::vector<IndexId> axes = with(line.rows, line.index);
  if (!exprs_.is_true(line.filter)) line.filter = ahead.store("passes", line.filter, axes);
  if (!exprs_[line.item].formula) line.item = ahead.store("items", builder_.only_if(line.filter, line.item), axes);
}

bool Reader::is_direct(const std::vector<IndexId>& rows, const std::vector<ExprId>& shared) const {
  bool is_simple = true;
  offer_reductions(program_, statement_, [&](const Use& use) {
    if (contains(shared, use.expr)) return true;
    const Reduce& reduce = *exprs_[use.expr].as<Reduce>();
    is_simple = is_simple && is_fold(reduce.reducer) && use.within.empty() && program_.are_fixed(reduce.indices) &&
                builder_.sizes.points(reduce.indices) <= budget::wide_step_items / 2;
    return false;
  });
  return is_simple && is_parallel(rows);
}

bool Reader::is_parallel(const std::vector<IndexId>& rows) const {
  const std::vector<IndexId> loops = indices_of(statement_.loops);
  return !can_fail_ && all_of(rows, [&](IndexId index) { return contains(loops, index); }) &&
         program_.are_fixed(loops) && independent_indices(program_, statement_).size() == loops.size() &&
         reads_elsewhere(program_, statement_).empty();
}

/// Takes a block of some rows at a time, so that their items can be stored.
bool Reader::cut_into_slabs(const Line& line) {
  const auto cut = std::ranges::find_if(line.rows, [&](IndexId row) { return builder_.sizes.steps(row).count > 1; });
  if (cut == line.rows.end() || around_.indices.size() + 1 >= most_host_loops || !around_.is_on_host ||
      !is_parallel(line.rows))
    return false;
  const Steps steps = builder_.sizes.steps(*cut);
  const std::int64_t each = saturating_product(std::array{builder_.sizes.points(line.rows) / steps.count, line.count});
  const std::int64_t height = std::max<std::int64_t>(floor_power(tuning_.slab_items / each), 1);
  const auto add_part = [&](ExprId first, std::int64_t count, const Enclosure& around, Items& made) {
    Statement part = statement_;
    const IndexId row = std::ranges::find(part.loops, *cut, &Loop::index)->index = builder_.add_index(count);
    const ExprId taken =
        exprs_.apply(Op::multiply, exprs_.apply(Op::add, first, exprs_.index(row)), exprs_.given(steps.step));
    Substitution(program_, {{*cut, exprs_.apply(Op::add, exprs_.given(steps.start), taken)}}).change_parts(part);
    part.is_injective = part.is_safe = true;
    Reader(builder_, tuning_, std::move(part), false, around, made, depth_ + 1).run();
  };
  Control block = ahead_of(false).block(steps.count / height, Runner::host);
  Enclosure inside{around_.indices, true, nullptr, {}};
  inside.indices.insert(block.index);
  add_part(exprs_.apply(Op::multiply, exprs_.index(block.index), exprs_.given(height)), height, inside, block.body);
  made_.emplace_back(std::move(block));
  if (steps.count % height != 0)
    add_part(exprs_.given(steps.count / height * height), steps.count % height, {around_.indices, true, nullptr, {}},
             made_);
  return is_done_ = true;
}

/// A quantile reads the last item only to learn whether any is NaN.
bool Reader::test_for_nan_apart(const Readers& readers) {
  Answers tests;
  for (const ExprId read : readers.reads) {
    const Expr& expr = exprs_[read];
    const ExprId count = exprs_.count(range_of(expr, 0));
    const auto distance = readers.distance_from_end(exprs_, expr.operands.back());
    const bool is_last = exprs_.is_true(expr.operands[1]) ? expr.operands.back() == exprs_.plus(count, -1)
                                                          : distance && exprs_.integer_of(*distance) == 0;
    const ExprId test = exprs_.apply(Op::isnan, read);
    const auto has_it = [&](ExprId part) { return is_under(exprs_, test, part); };
    if (!is_last || !is_inexact(expr.type) || !any_of(parts_of(program_, statement_), has_it)) continue;
    const ExprId is_nan = exprs_.convert(exprs_.apply(Op::isnan, expr.operands[0]), DType::uint8);
    tests[test] = exprs_.convert(
        reduce_over(program_, Reducer::max, {index_of(expr)}, is_nan, expr.operands[1], expr.span), DType::boolean);
  }
  if (!tests.empty()) replace(tests);
  return !tests.empty();
}

bool Reader::mark(const Question& question) {
  const Line& line = question.laid.line;
  Answers answers;
  const Readers shared = on_line(builder_, question, true, answers);
  Statement marked = statement_;
  replacing(program_, answers)(marked);
  std::vector<IndexId> others = indices_of(marked.loops);
  std::erase_if(others, [&](IndexId index) { return contains(line.rows, index); });
  const Demand demand = demand_of(builder_, tuning_, shared, line.count, builder_.sizes.points(line.rows));
  // A row's threads should not have far more outputs than items.
  if (demand.streams() ? !as_stream(builder_, marked, shared, others) : builder_.sizes.points(others) / 2 > line.count)
    return false;
  replace(answers);
  return true;
}

std::optional<ExprId> Reader::bad_item_of(Ahead& ahead, ExprId fold, const Laid& laid, bool is_line_safe) {
  const Expr& expr = exprs_[fold];
  const Range range = range_of(expr, 0);
  if (laid.stretch && is_line_safe) {
    const ExprId end = exprs_.apply(Op::add, laid.first, exprs_.given(laid.line.count));
    const ExprId bad = exprs_.select(exprs_.apply(Op::less, range.start, laid.first), range.start,
                                     exprs_.apply(Op::max, range.start, end));
    return exprs_.select(exprs_.apply(Op::less, bad, range.stop), bad, no_bad_item(exprs_, true));
  }
  const auto finite = with_finite_ranges(builder_, fold);
  const auto bad = finite ? first_bad_item(builder_, exprs_[*finite]) : std::nullopt;
  if (!bad) return std::nullopt;
  const std::vector<IndexId> axes = ahead.axes_of({*bad});
  const bool can_store = ahead.has_room(axes) && (!laid.stretch || is_ready(*bad, around_.before != nullptr));
  return can_store ? ahead.store("the first bad item", builder_.safe(*bad), axes) : builder_.safe(*bad);
}

void Reader::add_probes(Ahead& ahead, const std::vector<ExprId>& alike, const Laid& laid, bool is_line_safe,
                        Answers& answers) {
  std::optional<ExprId> bad;
  for (const ExprId id : alike) {
    const Expr& expr = exprs_[id];
    const ExprId fold = as_fold(program_, index_of(expr), expr.operands[0], expr.operands[1], expr.span);
    if (!can_fail_ || !answers.contains(id) || cannot_fail_in_place(builder_, fold)) continue;
    if (!bad) bad = bad_item_of(ahead, fold, laid, is_line_safe);
    answers[id] = exprs_.make(Sequence{}, expr.type, {bad ? at_item(builder_, exprs_[fold], *bad) : fold, answers[id]});
  }
}

void Reader::replace(const Answers& answers) {
  replacing(program_, answers)(statement_);
  statement_.is_safe = !can_fail_;
}

/// As a stretch, where its rows have few positions each, and those can be found ahead; or if nothing else will do.
std::optional<Laid> Reader::laid_out(ExprId read, const Readers& readers, const Ahead& here, bool& are_segments) {
  const Expr& expr = exprs_[read];
  const bool is_plain = !has_foreign(exprs_, read);
  const bool may_slide = expr.as<Reduce>()->reducer != Reducer::filter && is_plain && can_descend(here, readers);
  auto laid = lay_out(builder_, tuning_, expr, may_slide);
  if (laid && laid->stretch) {
    const std::int64_t each =
        builder_.sizes.points(here.axes_of({read})) /
        builder_.sizes.points(here.axes_of(
            {expr.operands[0], expr.operands[1], laid->stretch->begin, laid->stretch->end}, index_of(expr)));
    auto alone = each > 8 && 8 * each > laid->stretch->widest ? lay_out(builder_, tuning_, expr, false) : std::nullopt;
    if (alone && alone->line.count <= laid->stretch->widest) return alone;
  }
  are_segments = !laid && !may_slide && is_plain;
  if (are_segments) laid = lay_out(builder_, tuning_, expr, true);
  const auto is_simple = [&](ExprId bound) { return !builder_.has_reduction(bound); };
  return !are_segments || (laid && is_simple(laid->stretch.value().begin) && is_simple(laid->stretch.value().end))
             ? laid
             : std::nullopt;
}

bool Reader::share_sequence(const Use& use) {
  const Readers readers = readers_like(use.expr);
  Ahead here = ahead_of(false);
  bool are_segments = false;
  auto laid = readers.reads.empty() ? std::nullopt : laid_out(use.expr, readers, here, are_segments);
  if (!laid || laid->line.count == 0) return false;
  const auto group =
      laid->stretch || has_foreign(exprs_, use.expr) ? std::nullopt : take_key(builder_, tuning_, laid->line);
  Question question{readers, *laid, &here, {}};
  Line& line = question.laid.line;
  std::vector<ExprId> values = {line.item, line.filter, group ? group->key : line.item};
  if (are_segments) values.insert(values.end(), {laid->stretch.value().begin, laid->stretch.value().end});
  auto site = site_for(values, line.index, saturating_product(std::array{line.count, line.count}) / 4);
  if (!site || !make_safe(line, use, readers, laid->is_exact && !group)) return false;
  Ahead& ahead = site->ahead;
  const bool is_line_safe = line.item == laid->line.item && line.filter == laid->line.filter;
  line.rows = ahead.axes_of({line.item, line.filter, values[2]}, line.index);
  question.is_ready = [&](ExprId id) { return is_ready(id, site->is_hoisted); };
  const bool is_shared_line = laid->stretch || group;
  if (is_shared_line && !ahead.has_room(line.rows, line.count)) return false;

  const std::int64_t items = saturating_product(std::array{builder_.sizes.points(line.rows), line.count});
  const bool is_too_many = !is_shared_line && items > std::max(builder_.largest_size(), tuning_.slab_items);
  const bool may_cut = is_too_many && !site->is_hoisted;
  if (may_cut && (is_costly(line) || takes_passes(ahead, question)) && cut_into_slabs(line)) return true;
  if (!group && !are_segments && is_answered_singly(ahead, question) && test_for_nan_apart(readers)) return true;

  std::vector<ExprId> all = readers.reads;
  all.insert(all.end(), readers.lengths.begin(), readers.lengths.end());
  const bool may_mark = !site->is_hoisted && !is_shared_line && is_direct(line.rows, all);
  if (is_costly(line) && (!is_too_many || may_mark) && ahead.has_room(line.rows, line.count)) store_items(ahead, line);

  std::optional<Answers> answers;
  if (group || are_segments) {
    answers = group ? answer_by_key(ahead, question, *group) : answer_by_segment(ahead, question);
  } else if (!is_costly(line)) {
    answers = answer_otherwise(ahead, question);
  }
  if (!answers && may_mark && mark(question)) return true;
  if (!answers) answers = answer_from_tables(ahead, question);
  if (!answers) return may_cut && cut_into_slabs(line);
  add_probes(ahead, readers.reads, *laid, is_line_safe, *answers);
  add_probes(ahead, readers.lengths, *laid, is_line_safe, *answers);
  // What stands for a read has its position, in which lengths may be left.
  Answers lengths = *answers;
  for (const ExprId id : readers.reads) lengths.erase(id);
  for (const ExprId id : readers.reads) answers->at(id) = replacing(program_, lengths)(answers->at(id));
  replace(*answers);
  return true;
}

bool Reader::share_search(const Use& use) {
  const Expr& search = exprs_[use.expr];
  if (has_foreign(exprs_, use.expr) || builder_.has_reduction(search.operands[0]) || !cannot_fail(builder_, use.expr))
    return false;
  auto site = site_for({use.expr}, std::nullopt, 1);
  if (!site) return false;
  std::vector<ExprId> alike;
  for (const Use& other : open_uses()) {
    if (!contains(alike, other.expr) && is_search(exprs_[other.expr]) && are_alike(builder_, use.expr, other.expr))
      alike.push_back(other.expr);
  }
  const std::vector<IndexId> axes = site->ahead.axes_of({use.expr});
  const bool is_repeated = site->is_hoisted ||
                           any_of(statement_.loops, [&](const Loop& loop) { return !contains(axes, loop.index); }) ||
                           !all_of(use.within, [&](IndexId index) { return contains(axes, index); });
  const bool merges = as_comparison(builder_, tuning_, search, axes).has_value();
  ExprId answer = use.expr;
  if (merges && !is_repeated && is_direct(axes, alike)) {
    Reduce shared = *search.as<Reduce>();
    shared.is_shared = true;
    answer = Substitution(program_).rebind(exprs_.make(shared, search.type, search.operands, search.span));
  } else if ((merges || is_repeated || alike.size() > 1) && site->ahead.has_room(axes)) {
    answer = site->ahead.store("place", use.expr, axes);
  } else {
    return false;
  }
  Answers answers;
  for (const ExprId id : alike) answers[id] = answer;
  replace(answers);
  return true;
}

}  // namespace ricci::sequences
