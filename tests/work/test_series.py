"""Time series, filters and reinforcement learning, against pandas, SciPy and Python's own loops."""

import numpy as np
import pandas as pd
from scipy import signal
from work import close, data, labels

X = data(300)
SERIES = pd.Series(X)


def test_exponential_average(backend):
    result = backend.run("y[0] = x[0]; y[t] = y[t-1] + α * (x[t] - y[t-1])", x=X, α=0.1)
    close(result, SERIES.ewm(alpha=0.1, adjust=False).mean())


def test_rolling_mean(backend):
    close(backend.run("y[t] = mean[k in range(w)](x[t+k])", x=X, w=20), SERIES.rolling(20).mean()[19:])


def test_rolling_maximum_with_a_short_start(backend):
    result = backend.run("y[t] = max[k in range(max(0, t - 9), t + 1)](x[k]) for t in range(len(x))", x=X)
    close(result, SERIES.rolling(10, min_periods=1).max())


def test_forward_fill(backend):
    holes = np.where(X < 0.5, np.nan, X)
    close(backend.run("y[t] = (y[t-1] ?? nan) if isnan(x[t]) else x[t]", x=holes), pd.Series(holes).ffill())


def test_largest_drawdown(backend):
    program = """
        value[t] = (value[t-1] ?? 1) * (1 + r[t]); peak[t] = max(peak[t-1] ?? -inf, value[t])
        worst = max[t](1 - value[t] / peak[t])"""
    value = (1 + SERIES / 100).cumprod()
    close(backend.run(program, r=X / 100), (1 - value / value.cummax()).max())


def test_queue_waiting_times(backend):
    total = X.cumsum()
    close(backend.run("w[t] = max(0, (w[t-1] ?? 0) + x[t])", x=X), total - np.minimum(np.minimum.accumulate(total), 0))


def test_autocorrelation(backend):
    result = backend.run("r[k] = sum[t in range(len(x) - k)](x[t] * x[t+k]) for k in range(10)", x=X)
    close(result, signal.correlate(X, X)[299:309])


def test_filter_with_coefficients_in_arrays(backend):
    b, a = signal.butter(3, 0.2)
    program = """
        y[t] = (sum[k](b[k] * (x[t-k] ?? 0))
                - sum[k in range(1, len(a))](a[k] * (y[t-k] ?? 0))) for t in range(len(x))"""
    close(backend.run(program, x=X, a=a, b=b), signal.lfilter(b, a, X))


def test_complex_oscillator(backend):
    pole = 0.99 * np.exp(0.3j)
    close(backend.run("y[t] = x[t] + p * (y[t-1] ?? 0)", x=X, p=pole), signal.lfilter([1], [1, -pole], X))


def test_fourier_transform(backend):
    result = backend.run("F[k] = sum[t](x[t] * exp(-2j * pi * k * t / len(x))) for k in range(len(x))", x=X[:24])
    close(result, np.fft.fft(X[:24]))


def test_kalman_filter(backend):
    program = """
        m = 0; P = 1
        for t in range(len(z)):
            K = (P + q) / (P + q + r)
            m += K * (z[t] - m); P = (1 - K) * (P + q)
            y[t] = m"""
    mean, variance, expected = 0, 1, []
    for z in X[:30]:
        gain = (variance + 0.1) / (variance + 0.6)
        mean, variance = mean + gain * (z - mean), (1 - gain) * (variance + 0.1)
        expected.append(mean)
    close(backend.run(program, z=X[:30], q=0.1, r=0.5), expected)


def test_advantage_estimate(backend):
    r, V, done = data(40, 3), data(41, 3), labels(6, 40, 3) == 0
    program = "A[t,b] = r[t,b] - V[t,b] + (0 if done[t,b] else γ * (V[t+1,b] + λ * (A[t+1,b] ?? 0)))"
    expected = np.zeros((41, 3))
    for t in reversed(range(40)):
        expected[t] = r[t] - V[t] + ~done[t] * 0.99 * (V[t + 1] + 0.95 * expected[t + 1])
    close(backend.run(program, r=r, V=V, done=done, γ=0.99, λ=0.95), expected[:-1])


def test_value_iteration(backend):
    P, R, V = np.random.default_rng(0).dirichlet(np.ones(9), (9, 2)), data(9, 2), np.zeros(9)
    program = """
        V[s] = 0 for s in range(len(R))
        for step in range(20):
            Q[s,a] = R[s,a] + 0.9 * sum[n](P[s,a,n] * V[n])
            V[s] = max[a](Q[s,a])"""
    for _ in range(20):
        V = (R + 0.9 * P @ V).max(1)
    close(backend.run(program, P=P, R=R), V)


def test_temporal_difference_learning(backend):
    s, r, V, expected = labels(5, 41), data(40), np.zeros(5), np.zeros(5)
    for t in range(40):
        expected[s[t]] += 0.1 * (r[t] + 0.9 * expected[s[t + 1]] - expected[s[t]])
    backend.run("V[s[t]] += 0.1 * (r[t] + 0.9 * V[s[t+1]] - V[s[t]]) in order", V=V, s=s, r=r)
    close(V, expected)
