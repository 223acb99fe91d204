#pragma once

#include "gradient/derivation.hpp"
#include "raise/raise.hpp"

namespace ricci {

/// The program that gives the tangents of the wanted outputs, for a call whose sizes `primal` accepts. It writes to no
/// argument, computes again only what it needs, and keeps the control that it is given, so it counts no steps. The
/// call's arguments start with the primal program's and the added ones.
[[nodiscard]] Program push_tangents(Program primal, const Derivation& derivation, const RaisedCall& call);

}  // namespace ricci
