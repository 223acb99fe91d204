"""Distances, graphs and group-by, against SciPy and pandas."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from work import close, data, labels

GRAPH = sparse.random_array((15, 15), density=0.2, format="csr", rng=0)
EDGES = GRAPH.tocoo()


def test_pairwise_distances(backend):
    X, Y = data(9, 3), data(7, 3)
    close(backend.run("D[i,j] = sqrt(sum[d]((X[i,d] - Y[j,d])**2))", X=X, Y=Y), cdist(X, Y))


def test_cosine_similarity(backend):
    X = data(6, 10)
    program = "norm[i] = sqrt(sum[d](X[i,d]**2)); S[i,j] = sum[d](X[i,d] * X[j,d]) / (norm[i] * norm[j])"
    close(backend.run(program, X=X), 1 - cdist(X, X, "cosine"))


def test_hausdorff_distance(backend):
    X, Y = data(19, 2), data(17, 2)
    result = backend.run("h = sqrt(max[i](min[j](sum[d]((X[i,d] - Y[j,d])**2))))", X=X, Y=Y)
    close(result, cdist(X, Y).min(1).max())


def test_kernel_density(backend):
    X, Y, w = data(9, 3), data(40, 3), data(40)
    result = backend.run("u[i] = sum[j](exp(-sum[d]((X[i,d] - Y[j,d])**2) / (2 * σ**2)) * w[j])", X=X, Y=Y, w=w, σ=0.5)
    close(result, np.exp(-2 * cdist(X, Y, "sqeuclidean")) @ w)


def test_k_means_step(backend):
    X = data(60, 2)
    program = """
        near[n] = argmin[k](sum[d]((X[n,d] - C[k,d])**2))
        count[k] = 0 for k in range(len(C)); count[near[n]] += 1
        total[k,d] = 0 * C[k,d]; total[near[n],d] += X[n,d]
        moved[k,d] = total[k,d] / count[k]"""
    close(backend.run(program, X=X, C=X[:4]), kmeans2(X, X[:4].copy(), iter=1, minit="matrix")[0])


def test_sparse_rows_times_matrix(backend):
    X = data(15, 4)
    program = "Y[i,f] = sum[k in range(ptr[i], ptr[i+1])](val[k] * X[col[k],f])"
    close(backend.run(program, ptr=GRAPH.indptr, col=GRAPH.indices, val=GRAPH.data, X=X), GRAPH @ X)


def test_dense_from_coordinates(backend):
    program = "A[i,j] = 0 for i in range(n), j in range(n); A[row[e],col[e]] += val[e]"
    close(backend.run(program, n=15, row=EDGES.row, col=EDGES.col, val=EDGES.data), GRAPH.toarray())


def test_page_rank(backend):
    program = """
        degree[v] = 0 for v in range(n); degree[src[e]] += 1
        rank[v] = 1 / n for v in range(n)
        for step in range(5):
            inflow[v] = 0 for v in range(n)
            inflow[dst[e]] += rank[src[e]] / degree[src[e]]
            rank[v] = 0.15 / n + 0.85 * inflow[v]"""
    links, rank = (GRAPH.toarray() != 0), np.full(15, 1 / 15)
    for _ in range(5):
        rank = 0.01 + 0.85 * (rank / np.maximum(links.sum(1), 1)) @ links
    close(backend.run(program, n=15, src=EDGES.row, dst=EDGES.col), rank)


def test_bellman_ford(backend):
    program = """
        d[v] = 0 if v == 0 else inf for v in range(n)
        for step in range(n):
            old[v] = d[v]
            d[dst[e]] = min(d[dst[e]], old[src[e]] + w[e])"""
    close(
        backend.run(program, n=15, src=EDGES.row, dst=EDGES.col, w=EDGES.data), csgraph.bellman_ford(GRAPH, indices=0)
    )


def test_floyd_warshall(backend):
    D = np.where(np.eye(15), 0, np.where(GRAPH.toarray(), GRAPH.toarray(), np.inf))
    backend.run("for k in range(len(D)): D[i,j] = min(D[i,j], D[i,k] + D[k,j]) in order", D=D)
    close(D, csgraph.floyd_warshall(GRAPH))


def test_group_mean_and_variance(backend):
    key, x = labels(5, 80), data(80)
    program = """
        n[g] = 0 for g in range(groups); n[key[i]] += 1
        μ[g] = 0 for g in range(groups); μ[key[i]] += x[i] / n[key[i]]
        var[g] = 0 for g in range(groups); var[key[i]] += (x[i] - μ[key[i]])**2 / (n[key[i]] - 1)
        return μ, var"""
    close(backend.run(program, key=key, x=x, groups=5), pd.Series(x).groupby(key).agg(["mean", "var"]).T)


def test_group_argmax(backend):
    key, x = labels(5, 80), data(80)
    program = """
        top[g] = -inf for g in range(5); top[key[i]] = max(top[key[i]], x[i])
        at[g] = len(x) for g in range(5); at[key[i]] = min(at[key[i]], i) if x[i] == top[key[i]]"""
    close(backend.run(program, key=key, x=x), pd.Series(x).groupby(key).idxmax())


def test_cumulative_sum_within_sorted_groups(backend):
    key, x = np.sort(labels(5, 80)), data(80)
    program = "y[i] = x[i] + (y[i-1] if i > 0 and key[i] == key[i-1] else 0)"
    close(backend.run(program, key=key, x=x), pd.Series(x).groupby(key).cumsum())


def test_histogram_of_floats(backend):
    x = data(500)
    program = "n[k] = 0 for k in range(m); n[int((x[i] - lo) / (hi - lo) * m)] += 1 if lo <= x[i] < hi"
    close(backend.run(program, x=x, lo=-1, hi=2, m=12), np.histogram(x, 12, (-1, 2))[0])


def test_cross_table(backend):
    a, b = labels(3, 90), labels(4, 90)
    program = "T[p,q] = 0 for p in range(3), q in range(4); T[a[i],b[i]] += 1"
    close(backend.run(program, a=a, b=b), pd.crosstab(a, b))


def test_ranks_and_sorting(backend):
    x = labels(9, 30)
    program = """
        rank[i] = sum[j](x[j] < x[i] or x[j] == x[i] and j < i)
        order[i] = 0 for i in range(len(x)); order[rank[i]] = i"""
    close(backend.run(program, x=x), np.argsort(x, kind="stable"))


def test_compaction(backend):
    x, kept = data(50), np.zeros(50)
    count = backend.run(
        "n[i] = (n[i-1] ?? 0) + (x[i] > 0); kept[n[i] - 1] = x[i] if x[i] > 0; m = n[-1]", x=x, kept=kept
    )
    close(kept[:count], x[x > 0])
