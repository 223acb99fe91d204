"""Linear solves and dynamic programming, against SciPy and exhaustive search."""

import itertools

import numpy as np
from scipy import linalg
from work import close, data, labels

SYSTEM = (M := data(8, 8)) @ M.T + 8 * np.eye(8)


def test_triangular_solve_for_many_columns(backend):
    L, B = np.tril(SYSTEM), data(8, 3)
    result = backend.run("X[i,c] = (B[i,c] - sum[j in range(i)](L[i,j] * X[j,c])) / L[i,i]", L=L, B=B)
    close(result, linalg.solve_triangular(L, B, lower=True))


def test_tridiagonal_solve(backend):
    a, b, c, d = data(2, 20), 9 + data(2, 20, seed=1), data(2, 20, seed=2), data(2, 20, seed=3)
    program = """
        p[n,i] = c[n,i] / (b[n,i] - a[n,i] * (p[n,i-1] ?? 0))
        q[n,i] = (d[n,i] - a[n,i] * (q[n,i-1] ?? 0)) / (b[n,i] - a[n,i] * (p[n,i-1] ?? 0))
        x[n,i] = q[n,i] - p[n,i] * (x[n,i+1] ?? 0)"""
    expected = [linalg.solve_banded((1, 1), [np.roll(c[n], 1), b[n], np.roll(a[n], -1)], d[n]) for n in range(2)]
    close(backend.run(program, a=a, b=b, c=c, d=d), expected)


def test_cholesky(backend):
    program = """
        L[i,j] = 0 * A[i,j]
        for j in range(len(A)):
            L[j,j] = sqrt(A[j,j] - sum[k in range(j)](L[j,k]**2))
            L[i,j] = (A[i,j] - sum[k in range(j)](L[i,k] * L[j,k])) / L[j,j] for i in range(j + 1, len(A))"""
    close(backend.run(program, A=SYSTEM), linalg.cholesky(SYSTEM, lower=True))


def test_gauss_seidel(backend):
    b, x = data(8), np.zeros(8)
    program = "for sweep in range(100): x[i] = (b[i] - sum[j](A[i,j] * x[j] if j != i)) / A[i,i] in order"
    close(backend.run(program, A=SYSTEM, b=b, x=x), linalg.solve(SYSTEM, b))


def test_conjugate_gradients(backend):
    b = data(8)
    program = """
        x[i] = 0 * b[i]; r[i] = b[i]; p[i] = b[i]
        for step in range(8):
            q[i] = A[i,j] * p[j]
            rr = r[i] * r[i]; α = rr / sum[i](p[i] * q[i])
            x[i] += α * p[i]; r[i] -= α * q[i]
            p[i] = r[i] + sum[j](r[j]**2) / rr * p[i]
        return x"""
    close(backend.run(program, A=SYSTEM, b=b), linalg.solve(SYSTEM, b))


def test_horner(backend):
    c, x = data(6), data(9)
    program = "y[i] = 0 * x[i]\nfor k in range(len(c)): y[i] = y[i] * x[i] + c[k]"
    close(backend.run(program, c=c, x=x), np.polyval(c, x))


def test_edit_distance(backend):
    program = """
        D[i,0] = i for i in range(len(a) + 1)
        D[0,j] = j for j in range(len(b) + 1)
        D[i+1,j+1] = min(D[i,j] + (a[i] != b[j]), D[i,j+1] + 1, D[i+1,j] + 1)
        d = D[-1,-1]"""
    for one, other, distance in [(b"kitten", b"sitting", 3), (b"intention", b"execution", 5), (b"", b"ab", 2)]:
        assert backend.run(program, a=np.uint8(list(one)), b=np.uint8(list(other))) == distance


def test_time_warping(backend):
    x, y, D = data(2, 7), data(2, 9), np.full((2, 8, 10), np.inf)
    D[:, 0, 0] = 0
    for n, i, j in np.ndindex(2, 7, 9):
        D[n, i + 1, j + 1] = abs(x[n, i] - y[n, j]) + min(D[n, i, j], D[n, i, j + 1], D[n, i + 1, j])
    program = """
        D[n,i,j] = abs(x[n,i] - y[n,j]) + (0 if i + j == 0 else
                                           min(D[n,i-1,j] ?? inf, D[n,i,j-1] ?? inf, D[n,i-1,j-1] ?? inf))"""
    close(backend.run(program, x=x, y=y), D[:, 1:, 1:])


def test_viterbi(backend):
    E, T = data(5, 3), data(3, 3)
    program = """
        V[0,s] = E[0,s]
        V[t,s] = E[t,s] + max[p](V[t-1,p] + T[p,s])
        path[-1] = argmax[s](V[-1,s])
        path[t] = argmax[p](V[t,p] + T[p,path[t+1]])"""
    paths = np.array(list(itertools.product(range(3), repeat=5)))
    scores = E[np.arange(5), paths].sum(1) + T[paths[:, :-1], paths[:, 1:]].sum(1)
    close(backend.run(program, E=E, T=T), paths[scores.argmax()])


def test_knapsack(backend):
    weight, value = labels(9, 10) + 1, labels(50, 10)
    program = """
        best[c] = 0 for c in range(room + 1)
        for k in range(len(value)):
            best[c] = max(best[c], (best[c - weight[k]] + value[k]) ?? 0) for c in reversed(range(room + 1))"""
    choices = np.array(list(itertools.product([0, 1], repeat=10)))
    assert (
        backend.run(program, weight=weight, value=value, room=20)[-1] == (choices @ value)[choices @ weight <= 20].max()
    )


def test_longest_increasing_subsequence(backend):
    x = np.array([0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15])
    program = "L[i] = 1 + (max[j in range(i)](L[j] if x[j] < x[i]) ?? 0); longest = max[i](L[i])"
    assert backend.run(program, x=x) == 6


def test_binomial_coefficients(backend):
    program = "C[n,k] = 1 if k == 0 else (C[n-1,k-1] + C[n-1,k]) ?? 0 for n in range(7), k in range(7)"
    close(backend.run(program), linalg.pascal(7, "lower"))
