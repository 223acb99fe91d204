"""Many independent iterations, each with a small state."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from numba import njit, prange
from numpy import float32 as f32
from torch import rand

from tasks.peers import jitted
from tasks.science.kernels import by_hand, library, rand64, written
from tasks.task import Arguments, Task, sized

# Mandelbrot's set

MANDELBROT = """
    for i in range(len(y)):
        for j in range(len(x)):
            c = x[j] + 1j * y[i]
            z, n = 0j, 0
            while n < limit and real(z)**2 + imag(z)**2 < 4:
                z = z * z + c
                n += 1
            count[i,j] = int32(n)
    return count"""


def plane(n: int) -> Arguments:
    return dict(x=torch.linspace(-2.25, 0.75, n).double(), y=torch.linspace(-1.25, 1.25, n).double(), limit=1000)


@by_hand(
    "int* count, const double* x, const double* y, int n, int limit",
    """
    EACH(p, n * n) {
        double cr = x[p % n], ci = y[p / n], re = 0, im = 0;
        int t = 0;
        for (; t < limit && re * re + im * im < 4; t++) {
            double next = re * re - im * im + cr;
            im = 2 * re * im + ci, re = next;
        }
        count[p] = t;
    }""",
)
def escape(count, x, y, n, limit):
    for i in prange(n):
        for j in range(n):
            z, c, t = 0j, complex(x[j], y[i]), 0
            while t < limit and z.real**2 + z.imag**2 < 4:
                z, t = z * z + c, t + 1
            count[i, j] = t


def mandelbrot(x, y, limit):
    escape(count := library(x).empty((len(y), len(x)), np.int32), x, y, len(x), limit)
    return count


def mandelbrot_jax(x: Any, y: Any, *, limit: int) -> Any:
    def step(_, state):
        z, count = state
        inside = z.real**2 + z.imag**2 < 4
        return jnp.where(inside, z * z + c, z), count + inside

    c = x + 1j * y[:, None]
    return lax.fori_loop(0, limit, step, (0 * c, jnp.zeros(c.shape, jnp.int32)), unroll=4)[1]


# Kepler's equation by Newton's method: about five steps for most orbits, and at most fifty

KEPLER = """
    for i in range(len(M)):
        guess = pi
        for t in range(50):
            step = (guess - e[i] * sin(guess) - M[i]) / (1 - e[i] * cos(guess))
            guess -= step
            if abs(step) <= 1e-12:
                break
        E[i] = guess
    return E"""


@by_hand(
    "double* out, const double* M, const double* e, int n",
    """
    EACH(i, n) {
        double E = 3.141592653589793, step = 1;
        for (int t = 0; t < 50 && fabs(step) > 1e-12; t++) E -= step = (E - e[i] * sin(E) - M[i]) / (1 - e[i] * cos(E));
        out[i] = E;
    }""",
)
def newton(out, M, e, n):
    for i in prange(n):
        E = np.pi
        for _ in range(50):
            step = (E - e[i] * math.sin(E) - M[i]) / (1 - e[i] * math.cos(E))
            E -= step
            if abs(step) <= 1e-12:
                break
        out[i] = E


def kepler(M, e):
    newton(E := library(M).empty_like(M), M, e, len(M))
    return E


def kepler_jax(M: Any, e: Any) -> Any:
    def improve(state):
        step = (state[0] - e * jnp.sin(state[0]) - M) / (1 - e * jnp.cos(state[0]))
        return state[0] - step, abs(step).max(), state[2] + 1

    return lax.while_loop(
        lambda state: (state[1] > 1e-12) & (state[2] < 50), improve, (jnp.full_like(M, np.pi), 1.0, 0)
    )[0]


# Lorenz systems, by the classical Runge-Kutta method

LORENZ = """
    def f(x, y, z, d) = 10 * (y - x) if d == 0 else x * (28 - z) - y if d == 1 else x * y - 8 / 3 * z
    u[n,d] = start[n,d]
    for t in range(steps):
        k1[n,d] = f(u[n,0], u[n,1], u[n,2], d) for d in range(3)
        u2[n,d] = u[n,d] + h / 2 * k1[n,d]
        k2[n,d] = f(u2[n,0], u2[n,1], u2[n,2], d) for d in range(3)
        u3[n,d] = u[n,d] + h / 2 * k2[n,d]
        k3[n,d] = f(u3[n,0], u3[n,1], u3[n,2], d) for d in range(3)
        u4[n,d] = u[n,d] + h * k3[n,d]
        k4[n,d] = f(u4[n,0], u4[n,1], u4[n,2], d) for d in range(3)
        u[n,d] += h / 6 * (k1[n,d] + 2 * k2[n,d] + 2 * k3[n,d] + k4[n,d])
    return u"""


def lorenz_step(x, y, z, h):
    def slope(x, y, z):
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    a = slope(x, y, z)
    b = slope(x + h / 2 * a[0], y + h / 2 * a[1], z + h / 2 * a[2])
    c = slope(x + h / 2 * b[0], y + h / 2 * b[1], z + h / 2 * b[2])
    d = slope(x + h * c[0], y + h * c[1], z + h * c[2])
    return (
        x + h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0]),
        y + h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1]),
        z + h / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2]),
    )


lorenz_step_numba = njit(fastmath=True)(lorenz_step)


@by_hand(
    "double* u, double h, int steps, int n",
    """
    EACH(i, n) {
        double s[3] = {u[3 * i], u[3 * i + 1], u[3 * i + 2]};
        for (int t = 0; t < steps; t++) {
            double v[3] = {s[0], s[1], s[2]}, total[3] = {};
            #pragma unroll
            for (int stage = 0; stage < 4; stage++) {
                double k[3] = {10 * (v[1] - v[0]), v[0] * (28 - v[2]) - v[1], v[0] * v[1] - 8.0 / 3 * v[2]};
                for (int d = 0; d < 3; d++)
                    total[d] += (stage % 3 ? 2 : 1) * k[d], v[d] = s[d] + (stage < 2 ? h / 2 : h) * k[d];
            }
            for (int d = 0; d < 3; d++) s[d] += h / 6 * total[d];
        }
        for (int d = 0; d < 3; d++) u[3 * i + d] = s[d];
    }""",
    threads=len,
)
def integrate(u, h, steps, n):
    for i in prange(n):
        x, y, z = u[i, 0], u[i, 1], u[i, 2]
        for _ in range(steps):
            x, y, z = lorenz_step_numba(x, y, z, h)
        u[i, 0], u[i, 1], u[i, 2] = x, y, z


def lorenz(start, h, steps):
    integrate(u := start.copy(), h, steps, len(u))
    return u


def lorenz_jax(start, *, h, steps):
    return jnp.stack(lax.fori_loop(0, steps, lambda _, u: lorenz_step(*u, h), tuple(start.T)), 1)


# The payoffs of an Asian option. Every contender draws its random numbers from the same hash.

ASIAN = """
    def fold(v) = xor(v, v >> 16)
    def uniform(k) = (float32(fold(fold(fold(uint32(k)) * 0x45D9F3B) * 0x45D9F3B) >> 9) + 0.5) / 2**23
    def normal(k) = sqrt(-2 * log(uniform(2 * k))) * cos(2 * pi * uniform(2 * k + 1))
    S[p] = spot[p]; total[p] = 0 * spot[p]
    for t in range(steps):
        S[p] *= exp(drift + sigma * normal(p * steps + t))
        total[p] += S[p]
    payoff[p] = max(total[p] / steps - 1, 0)"""


@njit(fastmath=True)
def normal(k):
    def uniform(v):
        for _ in range(2):
            v = np.uint32(np.uint32(v ^ (v >> 16)) * np.uint32(0x45D9F3B))
        return (f32(np.uint32(v ^ (v >> 16)) >> 9) + f32(0.5)) / f32(2**23)

    return np.sqrt(f32(-2) * np.log(uniform(np.uint32(2 * k)))) * np.cos(f32(2 * np.pi) * uniform(np.uint32(2 * k + 1)))


@by_hand(
    "float* payoff, const float* spot, float drift, float sigma, int steps, int n",
    """
    auto uniform = [](unsigned v) {
        for (int round = 0; round < 2; round++) v = (v ^ v >> 16) * 0x45D9F3Bu;
        return (((v ^ v >> 16) >> 9) + 0.5f) / 8388608;
    };
    EACH(p, n) {
        float S = spot[p], total = 0;
        for (unsigned k = p * steps; k < (p + 1) * steps; k++)
            total += S *= expf(drift + sigma * sqrtf(-2 * logf(uniform(2 * k)))
                                     * cosf(6.2831853f * uniform(2 * k + 1)));
        payoff[p] = fmaxf(total / steps - 1, 0);
    }""",
)
def walk(payoff, spot, drift, sigma, steps, n):
    for p in prange(n):
        S, total = spot[p], f32(0)
        for t in range(steps):
            S *= np.exp(f32(drift) + f32(sigma) * normal(p * steps + t))
            total += S
        payoff[p] = max(total / steps - 1, 0)


def asian(spot, drift, sigma, steps):
    walk(payoff := library(spot).empty_like(spot), spot, drift, sigma, steps, len(spot))
    return payoff


def asian_jax(spot: Any, *, drift: float, sigma: float, steps: int) -> Any:
    def uniform(v):
        for _ in range(2):
            v = (v ^ v >> 16) * 0x45D9F3B
        return (((v ^ v >> 16) >> 9).astype(f32) + 0.5) / 2**23

    def step(t, state):
        k = jnp.arange(len(spot), dtype=jnp.uint32) * steps + jnp.uint32(t)
        S = state[0] * jnp.exp(
            drift + sigma * jnp.sqrt(-2 * jnp.log(uniform(2 * k))) * jnp.cos(2 * np.pi * uniform(2 * k + 1))
        )
        return S, state[1] + S

    return (lax.fori_loop(0, steps, step, (spot, 0 * spot))[1] / steps - 1).clip(0)


TASKS = [
    Task(
        "science/mandelbrot",
        MANDELBROT,
        sized(plane, (2048, 290, 20)),
        [written(mandelbrot), {"jax": jitted(mandelbrot_jax)}],
        tolerance=1e-2,
    ),
    Task(
        "science/kepler-newton",
        KEPLER,
        sized(lambda n: dict(M=2 * math.pi * rand64(n), e=0.95 * rand64(n)), (1 << 23, 168_000, 100)),
        [written(kepler), {"jax": jitted(kepler_jax)}],
        tolerance=1e-9,
    ),
    Task(
        "science/lorenz-rk4",
        LORENZ,
        sized(lambda n: dict(start=10 * rand64(n, 3), h=0.005, steps=500), (1 << 18, 5200, 20)),
        [written(lorenz), {"jax": jitted(lorenz_jax)}],
        tolerance=1e-6,
    ),
    Task(
        "science/monte-carlo-paths",
        ASIAN,
        sized(lambda n: dict(spot=0.9 + 0.2 * rand(n), drift=1e-4, sigma=0.0126, steps=252), (1 << 20, 21_000, 50)),
        [written(asian), {"jax": jitted(asian_jax)}],
    ),
]
