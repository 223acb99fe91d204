# The five jobs, from Julia. With CUDA.jl loaded, the same lines take CuArrays.

using Ricci

A, B = Float32[1, 2, 3], Float32[4, 5, 6]
@ricci C[k] := A[k] * B[k]
println("a product:          ", C)

x, y = Int32[1, 2, 4, 8, 16, 32], Int32[2, 5, 10, 20, 40, 50]
@ricci y[i] *= x[i]
println("in place:           ", y)

h(d) = d + 5
M, v = [1.0 2; 3 4], [1.0, 10]
@ricci z[i] := h(sum[j](M[i, j] * v[j]))
println("h(Mv), one kernel:  ", z)

a, w, c = [1, 2, 3, 1, 2, 3, 2, 1], [0.1, 0.2, 0.1, 0.5, 0.1, 0.2, 0.1, 0.5], zeros(4)
@ricci c[a[i]] += w[i]
println("bins:               ", c)

d = Float32[0.2 0.65 0.24 0.66]
@ricci s[b, t] := d[b, t] + 0.99f0 * 0.95f0 * get(s, (b, t - 1), 0)
println("a discounted sum:   ", s)
