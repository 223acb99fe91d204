"Runs a block as plain Julia and by ricci, each on copies of the arguments, and compares its value and the arguments."
macro same(arguments, block)
    names = Meta.isexpr(arguments, :tuple) ? arguments.args : [arguments]
    run(body) = Expr(:let, Expr(:block, (:($name = copy($name)) for name in names)...), :(($body, $(names...))))
    return esc(Expr(:macrocall, Symbol("@test"), __source__, :(agree($(run(:(@ricci $block))), $(run(block))))))
end

@testset "statements" begin
    A, B, x, w = rand(4, 5), rand(5, 3), rand(5), [1.0, 10.0]
    @test agree((@ricci C[i, k] := A[i, j] * B[j, k]), A * B)
    @test agree((@ricci T[j, i, k] := A[i, j] * w[k]), [A[i, j] * w[k] for j in 1:5, i in 1:4, k in 1:2])
    @test agree((@ricci s := x[i] * x[i]), dot(x, x)) && s isa Float64
    @test agree((@ricci r[] := x[i] * x[i]), fill(dot(x, x)))
    @test agree((@ricci d[t] := x[t+1] - x[t]), diff(x))
    @test agree((@ricci y[i] := x[2i] + i), x[2:2:end] .+ (1:2))
    @test agree((@ricci y[i] := x[end+1-i] - x[begin] * A[end, end-1]), reverse(x) .- x[1] * A[4, 4])
    @test agree((@ricci G[t] := x[t] + 0.5 * get(G, t + 1, 0)), reverse(accumulate((s, v) -> v + 0.5s, reverse(x))))
    @test agree((@ricci y[t] := t == 1 ? x[t] : max(y[t-1], x[t])), accumulate(max, x))
    @test agree((@ricci y[i] := get(x, i - 1, 0.0) + x[i] + get(x, i + 1, 0.0)), [0; x[1:4]] + x + [x[2:5]; 0])

    @test (@ricci y[i] := get(x, i, 0)) == x

    y = ones(4)
    @ricci y[i] += A[i, j] * x[j]
    @test y ≈ 1 .+ A * x
    @ricci y[i] = sum[k in 1:2](x[i+k-1] * w[k])
    @test y ≈ x[1:4] + 10x[2:5]
    total = 1
    @ricci total += x[i]
    @test total ≈ 1 + sum(x)
    old = copy(x)
    new = let x = x
        @ricci x[i] := 2x[i]
    end
    @test new == 2old && x == old

    column, p = 2, (weights = w, scale = 3)
    @test (@ricci y[i] := A[i, $column] * p.scale + p.weights[2] - $(sum(x))) ≈ A[:, 2] * 3 .+ 10 .- sum(x)
    @test (@ricci y[i] := x[i] / length(x) + size(A, 2) + length(A) + zero(eltype(x))) ≈ x / 5 .+ 25

    stack = [1, 2]
    @test (@ricci $(2^64) + $(2.0^64), $(pop!(stack)) - $(pop!(stack))) === (2.0^64, 1)

    sizes = (2, 3.5)
    @test (@ricci y = fill(sizes[2], sizes[1])) == [3.5, 3.5]

    c, a, v = zeros(Int, 3), [2, 2, 9, 3], [5, 6, 7, 8]
    @ricci a[i] <= 3 && (c[a[i]] = v[i])
    @test c == [0, 6, 8]
    bins, items = [1 2; 2 3], [10 30; 20 40]
    @test (@ricci c[bins[i, j]] = items[i, j]) == [10, 30, 40]
    @ricci if i != j
        A[i, j] = 0
    end
    @test count(!iszero, A) == 4
end

@testset "reductions" begin
    X, n = randn(6, 9), rand(Int32(-9):Int32(9), 6, 9)
    rows(f, X) = map(f, eachrow(X))
    @ricci begin
        r1[i] := sum[j](n[i, j])
        r2[i] := prod[j](X[i, j])
        r3[i] := minimum[j](n[i, j]) + max[j](X[i, j])
        r4[i] := 10argmin[j](n[i, j]) + argmax[j](X[i, j])
        r5[i] := mean[j](n[i, j]) + var[j](X[i, j]) + std[j](n[i, j])
        r6[i] := median[j](n[i, j]) + quantile[j](X[i, j], 0.3)
        r7[i] := count[j](n[i, j] > 0) + any[j](n[i, j] == 3) + all[j](X[i, j] > -1)
        r8[i] := sum[j](X[i, j]; where = n[i, j] > 0) + first[j](X[i, j]) - last[j in 9:-2:2](X[i, j])
        r9[i] := logsumexp[j](X[i, j]) + sum(X[i, j] * k for j in 2:5, k in 1:2 if j != i)
    end
    @test agree(r1, rows(sum, n))
    @test agree(r2, rows(prod, X))
    @test agree(r3, rows(minimum, n) + rows(maximum, X))
    @test agree(r4, 10rows(argmin, n) + rows(argmax, X))
    @test agree(r5, rows(mean, n) + rows(var, X) + rows(std, n))
    @test agree(r6, rows(median, n) + rows(row -> quantile(row, 0.3), X))
    @test agree(r7, rows(row -> count(>(0), row) + any(==(3), row), n) + rows(row -> all(>(-1), row), X))
    @test agree(r8, rows(sum, X .* (n .> 0)) + X[:, 1] - X[:, 3])
    @test agree(r9, [log(sum(exp, X[i, :])) + sum(X[i, j] * k for j in 2:5, k in 1:2 if j != i) for i in 1:6])

    x, q = [3.0, NaN, -1, 2, 3], [0.0, 3, 9]
    ordered = sort(x)
    @test isequal((@ricci y[k] := sort[j](x[j])[k]), ordered)
    @test (@ricci y[k] := sortperm[j](x[j])[k]) == sortperm(x)
    @test (@ricci y[k] := filter[j](j; where = x[j] > 0)[k]) == findall(>(0), x)
    @test (@ricci y[i] := bisect[j](ordered[j] < q[i])) == searchsortedfirst.(Ref(ordered), q)
    @test (@ricci (argmin[j](x[j]), argmax[j](x[j]))) === (argmin(x), argmax(x))
    @test (@ricci sum[i](UInt8(200) + UInt8(i) + 0x00 * UInt8(q[i]))) === sum(UInt8[201, 202, 203])
end

@testset "loops" begin
    x, y, n, A = randn(50), zeros(50), 50, randn(5, 7)
    @same (x, y) begin
        s = 0
        for t in eachindex(x)
            s = x[t] + 0.5s
            y[t] = s
        end
        s
    end
    @same x begin
        best, at, out, m = -Inf, 0, 0.0, 0
        for i in 1:length(x)
            if x[i] > best
                best = x[i]
                at = i
            elseif x[i] < -1
                continue
            else
                out += x[i]
            end
            m += 1
            m > 40 && break
        end
        best, at, out, m
    end
    @same A begin
        B = zeros(size(A))
        counts = zeros(Int32, size(A, 1))
        for j in reverse(axes(A, 2)), i in 5:-2:1
            B[i, j] = A[i, j] + get(B, (i, j + 1), 1)
            counts[i] += 1
        end
        B, counts
    end
    @same (x, y) begin
        @inbounds for i in 1:n
            r = abs(x[i]) + 1
            while abs(r^2 - abs(x[i])) > 1e-12
                r = (r + abs(x[i]) / r) / 2
            end
            y[i] = r
        end
        y[1]
    end
    @same y begin
        a, b = 0, 1
        for t in 2:n÷2
            y[t], y[t-1] = a, y[t]
            a, b = b, a + b
        end
        a
    end
    @same (x, y) begin
        v = 2^53 + 1
        u = v - 2^53
        v /= 2
        for i in 1:2
            w = i + 1
            w = x[w]
            y[i] = w
        end
        for i in 3:4
            w = i
            y[w] = divrem(i, 2)[2]
        end
        u, v
    end
    stepped = @ricci (x, first, step, last) -> sum(i * x[i] for i in first:step:last)
    for range in (1:3:50, 49:-4:2, 7:1:7, 9:2:3)
        @test stepped(x, first(range), step(range), last(range)) ≈ sum(range .* x[range])
        @test (@ricci sum(i * x[i] for i in reverse(range))) ≈ sum(range .* x[range])
    end
end

@testset "an array that is made again" begin
    x, n = [1.0, -2, 3, 4.5], [2^53 + 1, 7]
    @same x begin
        y = ones(5)
        total = sum(y[j] for j in eachindex(y))
        y = zeros(Int, 2, 2)
        y, total
    end
    @test (@ricci begin y[i] := x[i]; y[i] := x[2i]; y end) == x[2:2:end]
    @test agree((@ricci begin y[i] := n[i]; z[i] := y[i]; y[i] := y[i] / length(y); y, z end), (n / 2, n))
    @test (@ricci begin y[1] := 0.0; y[t] := y[t-1] + x[t]; y end) == [0; cumsum(x[2:4])]
    @test (@ricci begin
        y[i] := x[i]
        for t in 1:3
            y[i] := 2y[i]
        end
        y
    end) == 8x
    @same x begin
        if x[2] > 0
            y = zeros(2)
        else
            y = ones(2)
        end
        y
    end
    @test_throws DimensionMismatch @ricci begin
        y[i] := x[i]
        for t in 1:2
            d[i] := y[i+1] - y[i]
            y[i] := d[i+1]
        end
    end
    @test_throws DimensionMismatch @ricci begin y = ones(3); x[1] > 0 && (y = zeros(2)); y end
    @test_throws "another type" @ricci begin y = ones(3); x[1] > 0 && (y = zeros(Int, 3)); y end
    @test (@ricci begin for t in 1:2; z[i] := x[i] - x[mod1(i + t, 4)]; end; z end) == x - circshift(x, 2)
    for made in (:(z = ones(4 - t)), :(z[i] := x[i+t÷2]), :(z[k] := sort[j in t:4](x[j])[k]))
        loop = Expr(:for, :(t = 1:3), made)
        @test_throws "another size in each step" macroexpand(@__MODULE__, :(@ricci $loop))
    end
end

macro scale(target, array, factor)
    return :(@ricci $(esc(target))[i] = $(esc(factor)) * $(esc(array))[i])
end

@testset "scope" begin
    function last_positive(x)
        at = 0
        @ricci for i in eachindex(x)
            v = x[i]
            v > 0 && (at = i)
        end
        return at, @isdefined(v)
    end
    @test last_positive([1, -1, 2, -2]) == (3, false)

    x = [1.0, 2.0]
    @ricci begin
        local t[i] := 2x[i]
        u[i] := t[i] + 1
    end
    @test u == [3, 5] && !@isdefined(t)
    let i = 3
        @test (@scale u x i) === u && u == [3, 6]
    end

    # Names that ricci's own language has, or could not spell.
    def, not, out, inf, range, len, var"a b\n)", α′, 🐢 = x, 2, x, 3, x, 4, 5, 6, x
    @test (@ricci sum[and] := def[and] * not + out[and] * inf + range[and] * len + var"a b\n)" + α′ * 🐢[and]) ==
        15x .+ 5
    @test (@ricci True[μ] := π * x[μ] + ℯ) ≈ π * x .+ ℯ
end

@testset "options" begin
    c, a, b = Float32[0], [1, 1, 1], Float32[1e30, 1, -1e30]
    @ricci deterministic = true c[a[i]] += b[i]
    @test c == [1]
    x = Float32[16777216; ones(40)]
    @test (@ricci regroup = false sum[i](x[i])) === foldl(+, x)
end
