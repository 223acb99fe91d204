#pragma once

#include "derive/enclosure.hpp"
#include "derive/sequences/answers.hpp"
#include "ir/tree.hpp"

namespace ricci::sequences {

/// One statement, as its sequences and searches are shared.
class Reader {
 public:
  Reader(ProgramBuilder& builder, const Tuning& tuning, Statement statement, bool can_fail, const Enclosure& around,
         Items& made, int depth = 0)
      : builder_(builder),
        program_(builder.program),
        exprs_(builder.exprs),
        tuning_(tuning),
        statement_(std::move(statement)),
        can_fail_(can_fail),
        around_(around),
        made_(made),
        depth_(depth) {}

  /// Appends it to `made`, after what it needs.
  void run() &&;

 private:
  /// Where something can be computed ahead.
  struct Site {
    Ahead ahead;
    bool is_hoisted;
  };

  /// Those that are not shared, in no probe, and not left in order to one thread.
  [[nodiscard]] std::vector<Use> open_uses() const;
  [[nodiscard]] Readers readers_like(ExprId read) const;
  /// For arrays of `each` elements at each point of the values' indices, but for `own`.
  std::optional<Site> site_for(const std::vector<ExprId>& values, std::optional<IndexId> own, std::int64_t work);
  Ahead ahead_of(bool is_hoisted);
  void add_ahead(Item item, bool is_hoisted);
  /// Whether each read can be found for all its indices before the statement.
  bool can_descend(const Ahead& here, const Readers& readers);
  [[nodiscard]] bool is_ready(ExprId id, bool is_hoisted) const;

  std::optional<Laid> laid_out(ExprId read, const Readers& readers, const Ahead& here, bool& are_segments);

  /// Each of these returns whether it has changed the statement.
  bool share_sequence(const Use& use);
  bool share_search(const Use& use);
  bool test_for_nan_apart(const Readers& readers);
  bool cut_into_slabs(const Line& line);
  bool mark(const Question& question);

  bool make_safe(Line& line, const Use& use, const Readers& readers, bool is_exact);
  void store_items(Ahead& ahead, Line& line);
  [[nodiscard]] bool is_costly(const Line& line) const;
  /// Whether it cannot fail, and its loops, which have these among them, may run in any order.
  [[nodiscard]] bool is_parallel(const std::vector<IndexId>& rows) const;
  /// Whether a skeleton could take it, if it evaluates these for each point of `rows`.
  [[nodiscard]] bool is_direct(const std::vector<IndexId>& rows, const std::vector<ExprId>& shared) const;
  /// See probes.hpp. With `is_line_safe`, only an item beyond the line can fail.
  std::optional<ExprId> bad_item_of(Ahead& ahead, ExprId fold, const Laid& laid, bool is_line_safe);
  void add_probes(Ahead& ahead, const std::vector<ExprId>& alike, const Laid& laid, bool is_line_safe,
                  Answers& answers);
  void replace(const Answers& answers);

  ProgramBuilder& builder_;
  Program& program_;
  Exprs& exprs_;
  const Tuning& tuning_;
  Statement statement_;
  bool can_fail_;
  const Enclosure& around_;
  Items& made_;
  int depth_;             ///< of the statements that it has been made for
  bool is_done_ = false;  ///< other statements have taken its place
};

}  // namespace ricci::sequences
