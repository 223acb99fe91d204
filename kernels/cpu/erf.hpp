#pragma once

#include "kernels/cpu/elementary.hpp"

// The error function and its complement, with the guarantees of elementary.hpp.

namespace ricci::kernel::elementary {

template <Single T>
RICCI_FN T erf(T x) {
  const T size = magnitude(x);
  // A minimax fit of erf(x)/x - 1, for x in [0, 1].
  const T excess =
      polynomial(x * x, 0.12837917, -0.37612626, 0.112836, -0.026854444, 0.0051895357, -0.0008020842, 7.889123e-05);
  // A minimax fit of log(erfc(x)), weighted by erfc(x), for x in [1, 4]. Beyond that, erf rounds to 1.
  const T logarithm = polynomial(select(size > 4, T(4), size) - 1, -1.8496056, -2.6389668, -0.8431183, -0.041500688,
                                 0.009890893, -0.0018261635, 0.00018557407);
  const T near = mad(size, excess, size);
  const T far = 1 - exp(logarithm);
  return with_sign(select(size < 1, near, far), x);
}

template <Single T>
RICCI_FN T erfc(T x) {
  const f64 size = magnitude(x);
  const f64 t = 3 / (3 + size);
  // A minimax fit, in relative error, of erfc(x) exp(x^2) / t, for x in [0, 10.1]. Beyond that, erfc rounds to 0.
  const f64 scaled = polynomial(t, 0.18803599366, 0.18868072959, 0.1714739583, 0.19190661703, -0.0012266649397,
                                0.4022181127, -0.43963240257, 0.53457890533, -0.29166444421, 0.055629193102);
  const f64 tail = t * scaled * Exponential<f64, 8>(-size * size).value();
  return T(select(x < 0, 2 - tail, tail));
}

}  // namespace ricci::kernel::elementary
