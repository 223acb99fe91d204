#pragma once

// The language's functions of floats. An entry here is all that the checker, the interpreter, kernels, gradients, the
// typed form and Python's tracing know of one. This table is not part of the interface. Its columns are:
//
//   the name, and the number of arguments;
//   how kernels compute it for reals: by the platform's `library`; by `polynomial`s that a CPU can vectorise, under
//     kernels/cpu, or by one for `float32` alone; by the same `formula` as the host; or by code of their `own`;
//   NumPy's or SciPy's name, if that differs;
//   its value on the host, of the doubles `a` and `b`;
//   the same for complex numbers, which kernels/common/complex.hpp then needs too, or `none`;
//   its derivative, where `y` is its value. That is by `own`: `a` if `first`, and otherwise `b`.

// clang-format off
#define RICCI_FUNCTIONS(X) \
  X(sqrt, 1, library, "", sqrt(a), sqrt(a), 0.5 / y) \
  X(rsqrt, 1, formula, "", 1 / sqrt(a), 1.0 / sqrt(a), -0.5 * y * y * y) \
  X(cbrt, 1, polynomial, "", cbrt(a), none, 1 / (3 * y * y)) \
  X(exp, 1, polynomial, "", exp(a), exp(a), y) \
  X(exp2, 1, polynomial, "", exp2(a), exp(a * ln2), ln2 * y) \
  X(expm1, 1, polynomial, "", expm1(a), complex_expm1(a), exp(a)) \
  X(log, 1, polynomial, "", log(a), log(a), 1 / a) \
  X(log2, 1, polynomial, "", log2(a), log(a) / ln2, log2e / a) \
  X(log10, 1, polynomial, "", log10(a), log10(a), log10e / a) \
  X(log1p, 1, polynomial, "", log1p(a), complex_log1p(a), 1 / (1 + a)) \
  X(logaddexp, 2, own, "", a == b ? a + ln2 : max(a, b) + log1p(exp(-fabs(a - b))), none, \
    where(bit_and(equal(a, b), isinf(a)), a.number(0.5), sigmoid(own - other))) \
  X(sin, 1, float32, "", sin(a), sin(a), cos(a)) \
  X(cos, 1, float32, "", cos(a), cos(a), -sin(a)) \
  X(tan, 1, float32, "", tan(a), tan(a), 1 + y * y) \
  X(asin, 1, float32, "arcsin", asin(a), asin(a), rsqrt((1 - a) * (1 + a))) \
  X(acos, 1, float32, "arccos", acos(a), acos(a), -rsqrt((1 - a) * (1 + a))) \
  X(atan, 1, polynomial, "arctan", atan(a), atan(a), 1 / (1 + a * a)) \
  X(atan2, 2, polynomial, "arctan2", atan2(a, b), none, \
    zero_where(hypot(a, b).is_zero(), (first ? b : -a) / hypot(a, b) / hypot(a, b))) \
  X(sinh, 1, polynomial, "", sinh(a), sinh(a), cosh(a)) \
  X(cosh, 1, polynomial, "", cosh(a), cosh(a), sinh(a)) \
  X(tanh, 1, polynomial, "", tanh(a), tanh(a), 1 - y * y) \
  X(asinh, 1, polynomial, "arcsinh", asinh(a), asinh(a), rsqrt(1 + a * a)) \
  X(acosh, 1, polynomial, "arccosh", acosh(a), acosh(a), rsqrt(a - 1) * rsqrt(a + 1)) \
  X(atanh, 1, polynomial, "arctanh", atanh(a), atanh(a), 1 / ((1 - a) * (1 + a))) \
  X(erf, 1, float32, "", erf(a), none, 2 * inv_sqrtpi * exp(-(a * a))) \
  X(erfc, 1, float32, "", erfc(a), none, -2 * inv_sqrtpi * exp(-(a * a))) \
  X(lgamma, 1, library, "gammaln", reentrant_lgamma(a), none, digamma(a)) \
  X(sigmoid, 1, own, "expit", logistic(a), logistic(a), y * (1 - y)) \
  X(hypot, 2, polynomial, "", hypot(a, b), none, zero_where(y.is_zero(), own / y)) \
  X(copysign, 2, library, "", copysign(a, b), none, sign(a) * copysign(a.number(1.0), b))
// clang-format on
