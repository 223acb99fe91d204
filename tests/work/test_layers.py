"""Neural network layers and images, against NumPy and SciPy."""

import numpy as np
from scipy import ndimage, signal, special
from work import close, data, labels


def test_dense_layer_with_gelu(backend):
    X, W, b = data(5, 12), data(7, 12), data(7)
    program = """
        def gelu(v) = 0.5 * v * (1 + erf(v / sqrt(2)))
        Y[n,o] = gelu(sum[i](X[n,i] * W[o,i]) + b[o])"""
    close(backend.run(program, X=X, W=W, b=b), (v := X @ W.T + b) * special.ndtr(v))


def test_softmax(backend):
    X = 300 * data(4, 50)
    program = "m[i] = max[j](X[i,j]); s[i] = sum[j](exp(X[i,j] - m[i])); P[i,j] = exp(X[i,j] - m[i]) / s[i]"
    close(backend.run(program, X=X), special.softmax(X, 1))


def test_cross_entropy(backend):
    X, y = data(20, 10), labels(10, 20)
    loss = backend.run("loss = mean[n](logsumexp[c](X[n,c]) - X[n,y[n]])", X=X, y=y)
    close(loss, -special.log_softmax(X, 1)[np.arange(20), y].mean())


def test_layer_norm(backend):
    X, w = data(6, 40), data(40)
    program = """
        μ[n] = mean[j](X[n,j]); var[n] = mean[j]((X[n,j] - μ[n])**2)
        Y[n,j] = (X[n,j] - μ[n]) * rsqrt(var[n] + 1e-5) * w[j]"""
    close(backend.run(program, X=X, w=w), (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5) * w)


def test_causal_attention(backend):
    Q, K, V = (data(2, 9, 8, seed=seed) for seed in range(3))
    program = """
        S[h,i,j] = sum[d](Q[h,i,d] * K[h,j,d]) / sqrt(Q.shape[2])
        Z[h,i] = logsumexp[j](S[h,i,j] if j <= i)
        O[h,i,d] = sum[j](exp(S[h,i,j] - Z[h,i]) * V[h,j,d] if j <= i)"""
    scores = np.where(np.tri(9, dtype=bool), Q @ K.mT / 8**0.5, -np.inf)
    close(backend.run(program, Q=Q, K=K, V=V), special.softmax(scores, 2) @ V)


def test_strided_convolution(backend):
    X, W = data(2, 3, 9, 8), data(4, 3, 3, 2)
    windows = np.lib.stride_tricks.sliding_window_view(X, (3, 2), (2, 3))[:, :, ::2, ::2]
    result = backend.run("Y[n,o,i,j] = X[n,c,2*i+p,2*j+q] * W[o,c,p,q]", X=X, W=W)
    close(result, np.einsum("ncijpq,ocpq->noij", windows, W))


def test_embedding_bag(backend):
    E, ids, start = data(30, 6), labels(30, 11), np.array([0, 4, 4, 11])
    result = backend.run("Y[b,f] = sum[k in range(start[b], start[b+1])](E[ids[k],f])", E=E, ids=ids, start=start)
    close(result, [E[bag].sum(0) for bag in np.split(ids, start[1:-1])])


def test_rotary_embedding(backend):
    X = data(5, 8)
    program = """
        θ[t,k] = t * 10000 ** (-2 * k / X.shape[1]) for t in range(len(X)), k in range(X.shape[1] // 2)
        Y[t,2*k] = X[t,2*k] * cos(θ[t,k]) - X[t,2*k+1] * sin(θ[t,k])
        Y[t,2*k+1] = X[t,2*k] * sin(θ[t,k]) + X[t,2*k+1] * cos(θ[t,k])"""
    turns = np.exp(1j * np.outer(np.arange(5), 10000.0 ** (-np.arange(4) / 4)))
    close(backend.run(program, X=X), (X.view(complex) * turns).view(float))


def test_recurrent_network(backend):
    X, W, h, expected = data(6, 10), data(10, 10), np.zeros(10), []
    for x in X:
        expected.append(h := np.tanh(x + W @ h))
    close(backend.run("H[t,i] = tanh(X[t,i] + sum[j](W[i,j] * (H[t-1,j] ?? 0)))", X=X, W=W), expected)


def test_selective_state_space(backend):
    x, dt, A, B, C = data(12, 3), abs(data(12, 3, seed=1)), -abs(data(3, 4)), data(12, 4), data(12, 4, seed=1)
    program = """
        h[t,d,n] = exp(dt[t,d] * A[d,n]) * (h[t-1,d,n] ?? 0) + dt[t,d] * B[t,n] * x[t,d]
        y[t,d] = h[t,d,n] * C[t,n]"""
    h, expected = np.zeros((3, 4)), []
    for t in range(12):
        h = np.exp(dt[t, :, None] * A) * h + np.outer(dt[t] * x[t], B[t])
        expected.append(h @ C[t])
    close(backend.run(program, x=x, dt=dt, A=A, B=B, C=C), expected)


def test_adam_step(backend):
    w, g, m, v = data(9), data(9, seed=1), data(9, seed=2), data(9, seed=3) ** 2
    m1, v1 = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    expected = w - 1e-3 * (m1 / (1 - 0.9**3)) / (np.sqrt(v1 / (1 - 0.99**3)) + 1e-8)
    program = """
        m[i] = β1 * m[i] + (1 - β1) * g[i]; v[i] = β2 * v[i] + (1 - β2) * g[i]**2
        w[i] -= lr * (m[i] / (1 - β1**t)) / (sqrt(v[i] / (1 - β2**t)) + 1e-8)"""
    backend.run(program, w=w, g=g, m=m, v=v, β1=0.9, β2=0.99, lr=1e-3, t=3)
    close(w, expected)


def test_one_hot(backend):
    y = labels(4, 7)
    close(backend.run("Y[n,c] = float32(y[n] == c) for c in range(4)", y=y), np.eye(4)[y])


def test_padded_image_filter(backend):
    X, K = data(9, 11), data(3, 5)
    program = "Y[i,j] = sum[p,q](K[p,q] * (X[i+p-1,j+q-2] ?? 0)) for i in range(len(X)), j in range(X.shape[1])"
    close(backend.run(program, X=X, K=K), signal.correlate2d(X, K, "same"))


def test_dilation(backend):
    X = data(8, 9)
    program = "Y[i,j] = max[p in range(-1, 2), q in range(-1, 2)](X[i+p,j+q] ?? X[i,j])"
    close(backend.run(program, X=X), ndimage.maximum_filter(X, 3, mode="nearest"))


def test_bilinear_sampling(backend):
    X, u, v = data(8, 9), 6 * special.ndtr(data(20)), 7 * special.ndtr(data(20, seed=1))
    program = """
        def lerp(a, b, f) = a + (b - a) * f
        def row(r, c) = lerp(X[r,int(c)], X[r,int(c) + 1], c % 1)
        y[n] = lerp(row(int(u[n]), v[n]), row(int(u[n]) + 1, v[n]), u[n] % 1)"""
    close(backend.run(program, X=X, u=u, v=v), ndimage.map_coordinates(X, [u, v], order=1))


def test_histogram_equalisation(backend):
    X = labels(256, 20, 30).astype(np.uint8)
    program = """
        n[v] = 0 for v in range(256); n[X[i,j]] += 1
        cdf[v] = (cdf[v-1] ?? 0) + n[v]
        Y[i,j] = uint8(255 * cdf[X[i,j]] // cdf[-1])"""
    close(backend.run(program, X=X), (255 * np.bincount(X.ravel(), minlength=256).cumsum() // X.size)[X])


def test_game_of_life(backend):
    X = labels(2, 8, 8).astype(bool)
    program = """
        n[i,j] = sum[p in range(-1, 2), q in range(-1, 2)](X[(i+p) % len(X), (j+q) % len(X)]) - X[i,j]
        Y[i,j] = n[i,j] == 3 or X[i,j] and n[i,j] == 2"""
    around = ndimage.convolve(X.astype(int), np.ones((3, 3), int), mode="wrap") - X
    close(backend.run(program, X=X), (around == 3) | X & (around == 2))
