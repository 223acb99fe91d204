# The five jobs on the CPU, beside Julia's broadcast and a plain loop: make benchmark-julia
#
# Each writes into a given array, but for the two marked := that make one. A figure is the least of many rounds, in
# which the three take turns.

using LinearAlgebra, Printf, Ricci

h(d) = d + 5

product_ricci!(C, A, B) = @ricci C[k] = A[k] * B[k]
product_broadcast!(C, A, B) = C .= A .* B
function product_loop!(C, A, B)
    @inbounds @simd for k in eachindex(C, A, B)
        C[k] = A[k] * B[k]
    end
end

in_place_ricci!(y, x) = @ricci y[i] *= x[i]
in_place_broadcast!(y, x) = y .*= x
function in_place_loop!(y, x)
    @inbounds @simd for i in eachindex(y, x)
        y[i] *= x[i]
    end
end

layer_ricci!(z, A, x) = @ricci z[i] = h(sum[j](A[i, j] * x[j]))
layer_broadcast!(z, A, x) = z .= h.(mul!(z, A, x))
function layer_loop!(z, A, x)
    fill!(z, 0)
    @inbounds for j in axes(A, 2)
        @simd for i in axes(A, 1)
            z[i] += A[i, j] * x[j]
        end
    end
    z .= h.(z)
end

bins_ricci!(c, a, b) = @ricci c[a[i]] += b[i]
bins_broadcast!(c, a, b) = view(c, a) .+= b  # which in Base adds every repeat
function bins_loop!(c, a, b)
    @inbounds for i in eachindex(a, b)
        c[a[i]] += b[i]
    end
end

discount_ricci!(y, d) = @ricci y[b, t] = d[b, t] + 0.99f0 * 0.95f0 * get(y, (b, t - 1), 0)
function discount_broadcast!(y, d)
    @views y[:, 1] .= d[:, 1]
    for t in 2:size(d, 2)
        @views y[:, t] .= d[:, t] .+ 0.99f0 * 0.95f0 .* y[:, t-1]
    end
end
function discount_loop!(y, d)
    @views y[:, 1] .= d[:, 1]
    @inbounds for t in 2:size(d, 2)
        @simd ivdep for b in axes(d, 1)
            y[b, t] = d[b, t] + 0.99f0 * 0.95f0 * y[b, t-1]
        end
    end
end

product_ricci(A, B) = @ricci C[k] := A[k] * B[k]
product_broadcast(A, B) = A .* B
product_loop(A, B) = (C = similar(A); product_loop!(C, A, B); C)

discount_ricci(d) = @ricci y[b, t] := d[b, t] + 0.99f0 * 0.95f0 * get(y, (b, t - 1), 0)
discount_broadcast(d) = (y = similar(d); discount_broadcast!(y, d); y)
discount_loop(d) = (y = similar(d); discount_loop!(y, d); y)

function jobs(side)
    n, F = side^2, Float32
    return [
        ("product", (product_ricci!, product_broadcast!, product_loop!), (zeros(F, n), rand(F, n), rand(F, n))),
        ("in place", (in_place_ricci!, in_place_broadcast!, in_place_loop!), (rand(Int32, n), rand(Int32, n))),
        ("h(Ax)", (layer_ricci!, layer_broadcast!, layer_loop!), (zeros(F, side), rand(F, side, side), rand(F, side))),
        ("bins", (bins_ricci!, bins_broadcast!, bins_loop!), (zeros(F, side), rand(1:side, n), rand(F, n))),
        ("discount", (discount_ricci!, discount_broadcast!, discount_loop!),
         (zeros(F, side, side), rand(F, side, side))),
        ("product :=", (product_ricci, product_broadcast, product_loop), (rand(F, n), rand(F, n))),
        ("discount :=", (discount_ricci, discount_broadcast, discount_loop), (rand(F, side, side),)),
    ]
end

function microseconds(f::F, arguments::Tuple, calls::Int) where {F}
    start = time_ns()
    for _ in 1:calls
        f(arguments...)
    end
    return (time_ns() - start) / 1000 / calls
end

function report(side, calls, rounds)
    @printf "\n%d elements, in microseconds\n%-12s %10s %10s %10s\n" side^2 "" "ricci" "broadcast" "loop"
    for (name, functions, arguments) in jobs(side)
        targets = map(f -> (own = map(copy, arguments); value = f(own...); endswith(name, ":=") ? value : own[1]),
                      functions)
        all(target -> eltype(target) <: Integer ? target == targets[3] : target ≈ targets[3], targets) ||
            error("$name differs")
        least = [Inf, Inf, Inf]
        for _ in 1:rounds, k in 1:3
            least[k] = min(least[k], microseconds(functions[k], arguments, calls))
        end
        @printf "%-12s %10.2f %10.2f %10.2f\n" name least...
    end
end

report(1000, 5, 1000)
report(2, 1000, 100)
