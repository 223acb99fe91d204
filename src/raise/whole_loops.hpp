#pragma once

#include "raise/distribute.hpp"

namespace ricci {

/// Whether the loop has so many steps that `kept_whole` should look at it.
[[nodiscard]] bool may_stay_whole(TreeBuilder& builder, const Control& loop);

/// Distribution takes a pass for each part, and each pass computes again what the parts share. Where that gains
/// nothing, this gives the loop as it was written: with a thread for each step, which with `may_race` may add to shared
/// elements atomically; or on a CPU in order. `parts` are what it and its inner loops were raised to.
[[nodiscard]] std::optional<Items> kept_whole(TreeBuilder& builder, Control loop, const Items& parts,
                                              const Surroundings& around, bool may_race);

}  // namespace ricci
