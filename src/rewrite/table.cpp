#include "rewrite/table.hpp"

#include "derive/matrix_states/chunk_matrix_states.hpp"
#include "derive/sequences/share_sequences.hpp"
#include "derive/tabulate.hpp"
#include "derive/windows/slide_windows.hpp"
#include "fuse/lift.hpp"
#include "rewrite/cascade.hpp"
#include "rewrite/chains/form_chains.hpp"
#include "rewrite/column_sums.hpp"
#include "rewrite/histories.hpp"
#include "rewrite/huge_tables.hpp"
#include "rewrite/invariants.hpp"
#include "rewrite/keyed_blocks.hpp"
#include "rewrite/lags.hpp"
#include "rewrite/product_order.hpp"
#include "rewrite/reverse_sweeps.hpp"

namespace ricci {

#define RICCI_RULE(function, needs) \
  { #function, needs, function }

const Rewrites& rewrites() {
  using enum Needs;
  // clang-format off
  static const Rewrites* const table = new Rewrites{  // never destroyed, as a thread may plan while the process exits
      .before_gradient = {
          RICCI_RULE(unroll_matrix_states, speed | regroup),         // a matrix state's block, as statements
          RICCI_RULE(unclip_windows, raised)},                       // a clipped window, at a fixed width
      .program = {
          RICCI_RULE(chunk_matrix_states, speed | regroup | whole),  // `S = gate * S + key * value`, by products
          RICCI_RULE(share_sequences, speed),                        // one sort, filter or search for many reads
          RICCI_RULE(slide_windows, speed),                          // a window, as a suffix and a prefix
          RICCI_RULE(tabulate, whole)},                              // a repeated or invariant reduction, once
      .plan = {
          RICCI_RULE(checkpoint_histories, speed | regroup),         // a gradient's steps, a chunk at a time
          RICCI_RULE(cut_huge_tables, speed | regroup | whole)},     // a huge table, a slab at a time
      .tree = {
          RICCI_RULE(join_reverse_sweep, speed | regroup)},          // a gradient's steps, with all that reads them
      .nest = {
          RICCI_RULE(order_products, speed)},                        // a sum of products, an index at a time
      .step = {
          RICCI_RULE(order_short_products, speed)},                  // the same, where a step writes it out
      .lifted = {
          RICCI_RULE(form_chains, speed | regroup)},                 // attention and its kin, with online softmax
      .before_fusion = {
          RICCI_RULE(suit_to_blas, speed)},                          // a filtered or half product, for a BLAS
      .after_fusion = {
          RICCI_RULE(join_column_sums, speed),                       // sums across rows, in the pass along them
          RICCI_RULE(store_invariants, speed)},                      // a costly value that points share, once
      .serial = {
          RICCI_RULE(split_long_lags, speed)},                       // a long lag or a ring, as rows or in turns
      .no_recurrence = {
          RICCI_RULE(sort_keyed_steps, speed | gpu)},                // state for each key, as one sorted recurrence
      .no_algebra = {
          RICCI_RULE(split_cascade, speed)}};                        // state that feeds one way, a part at a time
  // clang-format on
  return *table;
}

#undef RICCI_RULE

}  // namespace ricci
