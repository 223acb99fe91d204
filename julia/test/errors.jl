"The exception, and those that have caused it."
function thrown(f)
    try
        f()
    catch
        return reverse!([entry.exception for entry in current_exceptions()])
    end
end

@testset "a bad subscript" begin
    c, b = zeros(3), [1.0, 2.0]
    for bad in (0, 4, -1)
        a = [1, bad]
        error, cause = thrown(() -> @ricci c[a[i]] += b[i])
        @test error isa BoundsError && error.a === c && error.i == (bad,)
        @test occursin("at i = 2\n  c[a[i]] += b[i]    # errors.jl:", cause.message)
        @test occursin("a[i] is $bad, but dimension 1 of c has 3 elements", cause.message)
        @test c == zeros(3)
    end
    A, columns = ones(2, 3), [1 2; 7 3]
    error, cause = thrown(() -> @ricci Y[i, j] := A[i, columns[i, j]])
    @test error.i == (:, 7) && occursin("columns[i, j] is 7, but dimension 2 of A", cause.message)
    @test_throws BoundsError @ricci y[i] := b[i] + b[-1]
    @test_throws BoundsError @ricci for t in 1:3
        c[t] = b[t]
    end
    links = [1, 9]
    @test_throws BoundsError @ricci y[i] := get(b, links[links[i]], 0.0)
    @test_throws "dimension 1 of h has 2 elements" @ricci begin
        h = zeros(2)
        h[links[i]] += 1
    end
end

@testset "Julia's own exceptions" begin
    x, y, n = [4.0, -1.0], [7.0, 7.0], [1, 0]
    error, cause = thrown(() -> @ricci y[i] = sqrt(x[i]))
    @test error isa DomainError && occursin("at i = 2", sprint(showerror, error)) && y == [7, 7]
    @test_throws DomainError @ricci x[i] = sqrt(x[i])
    @test x == [4, -1]
    @test_throws DivideError @ricci z[i] := 1 ÷ n[i]
    @test_throws "InexactError: convert(Int64, the value at i = 1)" @ricci n[i] = x[i] / 8
    @test (@ricci z[i] := n[i] < 0 ? error("negative") : x[i]) == x
    @test_throws DomainError @ricci z[i] := x[i] > 0 ? x[i] : throw(DomainError(x[i]))
    @test_throws TypeError @ricci z[i] := n[i] ? 1 : 2
    @test_throws UndefVarError @ricci z[i] := x[i] + no_such_name
    @test_throws UndefVarError @ricci no_such_total += x[i]
    @test_throws UndefVarError @ricci begin
        for i in 1:2
            inner = x[i]
        end
        inner
    end
    A = ones(2, 3)
    error, = thrown(() -> @ricci z[i] := A[i, j] * x[j])
    @test error isa DimensionMismatch &&
        occursin("dimension 2 of A has extent 3, but dimension 1 of x has extent 2", error.msg)
end

@testset "refusals of a call" begin
    x, A = [1.0, 2, 3], ones(2, 3)
    @test_throws "Y[1, 1] is never written" @ricci Y[i, j] := A[i, j] - A[i, j-1]
    @test_throws "write a for loop" @ricci x[i] -= x[i-1]
    @test_throws "state the range" @ricci y[i] := sum[k](x[i+k] * x[k])
    @test_throws "vec(A)" @ricci y[i] := A[i]
    @test_throws "no slices" @ricci y[i] := A[i, :]
    @test_throws "must be an integer" @ricci y[i] := x[x[i]]
    @test_throws "give it its subscripts" @ricci y := x
    @test_throws "\$(sum(...))" @ricci y[i] := x[i] / sum(x)
    @test_throws "y is read before it has any value" @ricci y[t] := y[t-1]
    @test_throws "BigInt" @ricci y[i] := x[i] * $(big(2))
    @test_throws "y[i] := (x[i] > 0 ? sum[j](A[j]) : 0)" @ricci y[i] := x[i] > 0 ? sum[j](A[j]) : 0
    @test_throws "mark it local" @ricci while x[1] < 0
        y[i] := x[i] + 1
        x[i] = y[i]
    end
    found = nothing
    @test_throws "found starts as nothing" @ricci for i in 1:3
        x[i] > 1 && (found = i)
    end
    k = 2
    @test_throws "write \$k" @ricci A[i, k] = 0
    @test A == ones(2, 3)
    @test_throws "write \$k" Ricci.gradient((@ricci (x, k) -> x[k] * x[k]), x, 2)
end

@testset "refusals of the macro" begin
    for (reason, program) in ("sum[j](...)" => :(y[i] := tanh(A[i, j] * x[j])), "broadcast" => :(y[i] := x[i] .+ 1),
                              "no reduction" => :(y := total[i](x[i])), "is a sequence" => :(y := sort[i](x[i])),
                              "one value" => :(while x[i] > 0; s = 1; end), "is an index" =>
                              :(for i in 1:2; i = 1; end),
                              "not println(1)" => :(begin println(1); s = 1 end), "keywords" => :(y := f(x; k = 1)),
                              "both as a number" => :(begin y = 1; y[i] := x[i] end), "needs a statement" =>
                              :(begin end),
                              "a name of its own" => :(begin s = 1; for i in 1:2; local s = 2; end end),
                              "one for in another" => :(for i in 1:2, j in 1:2; s = 1; break; end))
        @test_throws reason macroexpand(@__MODULE__, :(@ricci $program))
    end
    @test_throws "deterministic, regroup" macroexpand(@__MODULE__, :(@ricci threads = false y[i] := x[i]))
end
