#pragma once

#include "derive/sized_program.hpp"

namespace ricci {

/// Has each sequence ordered once for all its reads, for one call's sizes.
///
/// A statement that a skeleton can take as it is gets its reads, and its counts of the items, marked as *shared*. It
/// then cannot fail; its loops are fixed and independent, and have the sequence's rows among them; and its shared reads
/// are of one sequence, which has a fixed range and may be evaluated for every row, whatever guards its reads. Any
/// other statement reads arrays, which such statements, or ordinary ones, fill before it. Those cannot fail, so it
/// keeps a probe: see probes.hpp. On a CPU, many searches of one table are shared in the same way.
///
/// What is left unmarked, one thread finds by itself. Returns none if the program has no sequence and no search.
[[nodiscard]] std::optional<Program> share_sequences(const SizedProgram& given);

}  // namespace ricci
