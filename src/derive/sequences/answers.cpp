#include "derive/sequences/answers.hpp"

#include "derive/sequences/selection.hpp"
#include "derive/sequences/wavelet.hpp"

namespace ricci::sequences {
namespace {

constexpr std::size_t most_selections = 8;

Reducer reducer_of(const Exprs& exprs, ExprId read) { return exprs[read].as<Reduce>()->reducer; }
ExprId position_of(const Exprs& exprs, ExprId read) { return exprs[read].operands.back(); }

class Answerer {
 public:
  Answerer(Ahead& ahead, const Question& question)
      : ahead_(ahead), program_(ahead.builder.program), exprs_(ahead.exprs), question_(question) {}

  [[nodiscard]] Demand demand() const {
    Answers unused;
    return demand_of(ahead_.builder, ahead_.tuning, on_line(ahead_.builder, question_, false, unused), line_.count,
                     rows_);
  }

  [[nodiscard]] bool is_long() const {
    return demand().method == Method::radix &&
           saturating_product(std::array{rows_, line_.count}) >= ahead_.tuning.selected_items &&
           line_.count >> ahead_.tuning.selection_bits >= 8;
  }

  [[nodiscard]] bool selects() const { return reads_.size() <= most_selections && has_row_positions() && is_long(); }

  std::optional<Answers> otherwise() {
    if (question_.laid.stretch) return by_wavelet(*question_.laid.stretch);
    if (selects()) return by_selection();
    const Demand wanted = demand();
    if (wanted.method == Method::top_k) {
      const auto best = best_of_parts(ahead_, line_, wanted);
      return best ? std::optional(from_candidates(*best, wanted)) : std::nullopt;
    }
    if (!is_long() || wanted.kept() > line_.count / 16) return std::nullopt;
    return from_candidates(up_to_threshold(ahead_, line_, wanted, length()), wanted);
  }

  std::optional<Answers> from_tables() {
    const Demand wanted = demand();
    if (has_row_positions()) return ahead_.has_room(line_.rows) ? std::optional(by_row(wanted)) : std::nullopt;
    return by_hull(wanted);
  }

 private:
  [[nodiscard]] bool has_row_positions() const {
    return all_of(reads_, [&](ExprId read) {
      const ExprId position = position_of(exprs_, read);
      return question_.is_ready(position) &&
             all_of(ahead_.axes_of({position}), [&](IndexId index) { return contains(line_.rows, index); }) &&
             !exprs_.any_under(position, [](const Expr& expr) { return is_read(expr) || expr.as<Foreign>(); });
    });
  }

  /// From an array, which is filled when this is first called.
  ExprId length() {
    if (!length_)
      length_ = exprs_.is_true(line_.filter) ? line_.length(program_)
                                             : ahead_.store("length", line_.length(program_, true), line_.rows);
    return *length_;
  }

  /// The read's position, as it may be computed ahead, with `length` for each of the sequence's.
  ExprId safe_position(ExprId read, const std::function<ExprId()>& length) {
    const ExprId position = Rewrite(program_, [&](ExprId id) {
      return contains(question_.readers.lengths, id) ? std::optional(length()) : std::nullopt;
    })(position_of(exprs_, read));
    return cannot_fail(ahead_.builder, position) ? position : ahead_.builder.safe(position);
  }

  Answers with_lengths(Answers answers) {
    for (const ExprId own : question_.readers.lengths) answers[own] = length();
    return answers;
  }

  /// The lengths stay, as windows of their own.
  Answers by_wavelet(const Stretch& stretch) {
    const bool keeps_items = any_of(reads_, [&](ExprId read) { return reducer_of(exprs_, read) == Reducer::sort; });
    const Wavelet wavelet(ahead_, line_, stretch.widest, keeps_items);
    Ahead& here = *question_.here;
    const auto prepared = [&](ExprId value) {
      if (!cannot_fail(here.builder, value)) value = here.builder.safe(value);
      return here.builder.has_reduction(value) ? here.store("position", value, here.axes_of({value})) : value;
    };
    const Stretch safe{prepared(stretch.begin), prepared(stretch.end), stretch.widest};
    Answers answers;
    for (const ExprId read : reads_) {
      const ExprId found = wavelet.read(here, safe, prepared(position_of(exprs_, read)),
                                        reducer_of(exprs_, read) == Reducer::argsort, here.axes_of({read}));
      answers[read] = question_.laid.result_of(exprs_, read, found);
    }
    return answers;
  }

  Answers by_selection() {
    std::vector<ExprId> positions;
    for (const ExprId read : reads_) positions.push_back(safe_position(read, [&] { return length(); }));
    const std::vector<ExprId> places = select_places(ahead_, line_, positions);
    Answers answers;
    for (std::size_t k = 0; k < places.size(); ++k) {
      const bool is_item = reducer_of(exprs_, reads_[k]) == Reducer::sort;
      answers[reads_[k]] =
          is_item ? ahead_.store("selected", ahead_.builder.safe(line_.item_at(program_, places[k])), line_.rows)
                  : question_.laid.result_of(exprs_, reads_[k], places[k]);
    }
    return with_lengths(std::move(answers));
  }

  Answers from_candidates(const Candidates& candidates, const Demand& wanted) {
    const ExprId last = exprs_.plus(candidates.line.length(program_), -1);
    Answers answers;
    for (const ExprId read : reads_) {
      ExprId position = position_of(exprs_, read);
      if (wanted.from_end) position = exprs_.apply(Op::subtract, last, distance_from_end(position));
      ExprId found = candidates.line.read(program_, reducer_of(exprs_, read), position);
      if (reducer_of(exprs_, read) == Reducer::argsort)
        found = exprs_.apply(Op::max, candidates.places.at({found}), exprs_.integer(0));
      answers[read] = question_.laid.result_of(exprs_, read, found);
    }
    return with_lengths(std::move(answers));
  }

  ExprId distance_from_end(ExprId position) {
    return question_.readers.distance_from_end(exprs_, position)
        .value_or(exprs_.apply(Op::subtract, exprs_.given(line_.count - 1), position));
  }

  /// The fuser joins these statements again.
  Answers by_row(const Demand& wanted) {
    std::vector<ExprId> positions;
    for (const ExprId read : reads_)
      positions.push_back(safe_position(read, [&] { return wanted.streams() ? length() : line_.length(program_); }));
    Answers answers;
    for (std::size_t k = 0; k < positions.size(); ++k) {
      const ExprId found =
          ahead_.store("selected", line_.read(program_, reducer_of(exprs_, reads_[k]), positions[k]), line_.rows);
      answers[reads_[k]] = question_.laid.result_of(exprs_, reads_[k], found);
    }
    return with_lengths(std::move(answers));
  }

  /// A table has nothing beyond its sequence's length, and no reader gets that far.
  std::optional<Answers> by_hull(Demand wanted) {
    if (wanted.from_end && exprs_.is_true(line_.filter)) {
      wanted.positions = {line_.count - 1 - wanted.positions.high, line_.count - 1 - wanted.positions.low};
      wanted.from_end = false;
    } else if (wanted.from_end && wanted.streams()) {
      wanted.positions = {0, line_.count - 1};
      wanted.from_end = false;
    }
    const std::int64_t count = wanted.positions.high - wanted.positions.low + 1;
    if (!ahead_.has_room(line_.rows, count)) return std::nullopt;
    const IndexId rank = ahead_.builder.add_index(count);
    const ExprId low = exprs_.given(wanted.positions.low);
    const ExprId items = line_.length(program_);
    const ExprId distance = exprs_.apply(Op::add, exprs_.index(rank), low);
    const ExprId position = wanted.from_end ? exprs_.apply(Op::subtract, exprs_.plus(items, -1), distance) : distance;
    const ExprId is_there =
        wanted.streams() ? ahead_.builder.settled(exprs_.apply(Op::less, position, items)) : program_.always;
    std::map<Reducer, Scratch> tables;
    Answers answers;
    for (const ExprId read : reads_) {
      const Reducer reducer = reducer_of(exprs_, read);
      if (!tables.contains(reducer)) {
        tables[reducer] = ahead_.scratch(std::string(name_of(reducer)), exprs_[read].type, line_.rows, {count});
        ahead_.assign(tables[reducer].at({exprs_.index(rank)}), line_.read(program_, reducer, position),
                      with(line_.rows, rank), is_there);
      }
      const ExprId own = position_of(exprs_, read);
      ExprId slot = exprs_.apply(Op::subtract, wanted.from_end ? distance_from_end(own) : own, low);
      if (!ahead_.builder.sizes.always_within(slot, count)) slot = clamped(exprs_, slot, count);
      ExprId found = tables[reducer].at({slot});
      if (reducer == Reducer::argsort && !exprs_.is_true(is_there)) found = clamped(exprs_, found, line_.count);
      answers[read] = question_.laid.result_of(exprs_, read, found);
    }
    return with_lengths(std::move(answers));
  }

  Ahead& ahead_;
  Program& program_;
  Exprs& exprs_;
  const Question& question_;
  const Line& line_ = question_.laid.line;
  const std::vector<ExprId>& reads_ = question_.readers.reads;
  std::int64_t rows_ = ahead_.builder.sizes.points(line_.rows);
  std::optional<ExprId> length_;
};

}  // namespace

Readers on_line(ProgramBuilder& builder, const Question& question, bool are_shared, Answers& answers) {
  Exprs& exprs = builder.exprs;
  const Line& line = question.laid.line;
  Readers made;
  if (!question.readers.lengths.empty()) made.lengths = {line.length(builder.program, are_shared)};
  for (const ExprId length : question.readers.lengths) answers[length] = made.lengths[0];
  // A read in another's position comes before it.
  for (const ExprId read : question.readers.reads) {
    const ExprId position = replacing(builder.program, answers)(position_of(exprs, read));
    made.reads.push_back(line.read(builder.program, reducer_of(exprs, read), position, are_shared));
    answers[read] = question.laid.result_of(exprs, read, made.reads.back());
  }
  return made;
}

bool takes_passes(Ahead& ahead, const Question& question) {
  return Answerer(ahead, question).demand().method == Method::radix;
}

bool is_answered_singly(Ahead& ahead, const Question& question) {
  return question.laid.stretch || Answerer(ahead, question).selects();
}

std::optional<Answers> answer_otherwise(Ahead& ahead, const Question& question) {
  return Answerer(ahead, question).otherwise();
}

std::optional<Answers> answer_from_tables(Ahead& ahead, const Question& question) {
  return Answerer(ahead, question).from_tables();
}

}  // namespace ricci::sequences
