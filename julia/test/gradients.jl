using ChainRulesCore: NoTangent, Tangent, Thunk, ZeroTangent, rrule

"Of the real function `f` in its k-th argument, by central differences."
function differences(f, arguments, k)
    at(x) = f(arguments[1:k-1]..., x, arguments[k+1:end]...)
    slope(moved) = (at(moved(1e-6)) - at(moved(-1e-6))) / 2e-6
    x = arguments[k]
    x isa Number && return slope(h -> x + h)
    return [slope(h -> (y = collect(x); y[I] += h; y)) for I in CartesianIndices(x)]
end

function test_gradient(kernel, arguments...)
    value, back = Ricci.pullback(kernel, arguments...)
    seed = value isa Number ? 0.7 : randn(size(value))
    for (k, gradient) in enumerate(back(seed))
        if eltype(arguments[k]) <: AbstractFloat
            @test gradient ≈ differences((all...) -> dot(seed, kernel(all...)), arguments, k) rtol = 1e-5
        else
            @test gradient === nothing
        end
    end
end

@testset "against differences" begin
    h(v) = v > 0 ? sqrt(v + 1) : tanh(v)
    test_gradient((@ricci (A, x) -> z[i] := h(sum[j](A[i, j] * x[j]))), randn(4, 3)', randn(4))
    test_gradient((@ricci (d, g) -> y[b, t] := d[b, t] + g * get(y, (b, t - 1), 0)), randn(2, 6), 0.9)
    test_gradient((@ricci (x, a, n) -> begin
        c = zeros(n)
        c[a[i]] += i * x[a[i]]^2
    end), randn(3), [3, 1, 3], 4)
    test_gradient((@ricci (x, s) -> begin
        for t in eachindex(x)
            s = sin(s) * x[t] + 1
        end
        s
    end), randn(5), 0.3)
end

@testset "the plain functions" begin
    square = @ricci (x, unused) -> sum[i](abs2(x[i]))
    @test Ricci.gradient(square, Float32[1, 2], 1.0) == ([2, 4], nothing)
    @test Ricci.gradient(square, [1 + 2.0im], 1.0)[1] == [2 + 4im]
    @test Ricci.gradient(square, (1.0, 2.0), 1.0)[1] === (2.0, 4.0)
    @test Ricci.gradient((@ricci (f, x) -> sum[i](f(x[i]))), Base.Fix1(*, 3.0), [1.0, 2]) ==
        ((f = nothing, x = 3.0), [3, 3])

    pair = @ricci x -> begin
        y[i] := 2x[i]
        return y, argmax[i](x[i]), sum[i](x[i])
    end
    value, back = Ricci.pullback(pair, [1.0, 5])
    @test value == ([2, 10], 2, 6)
    @test back(([1, 0], nothing, 1)) == ([3, 1],)
    @test_throws DimensionMismatch back(([1, 0, 0], nothing, 1))
    @test_throws "not a real number" Ricci.gradient(pair, [1.0])
    @test_throws "writes into a given array" Ricci.pullback((@ricci x -> x[i] *= 2), [1.0])
    @test_throws "gradient is unknown" Ricci.pullback((@ricci x -> y[i] := x[i] / $(sum(x))), [1.0])
end

@testset "the rule, beside a stand-in for ChainRulesCore" begin
    kernel = @ricci (f, x, a, g) -> y[i] := g * f(x[a[i]])
    f, x = (slope -> v -> slope * v)(3.0), Float32[1, 2]
    arguments = kernel.arguments(f, x, [2, 2], 0.5)
    (y,), back = rrule(Ricci.evaluate, kernel.site, arguments...)
    @test y == [3, 3]
    tangents = back(Tangent{Tuple{typeof(y)}}(Thunk(() -> [1.0, 2.0])))
    @test length(tangents) == 2 + length(arguments) && tangents[1:2] == (NoTangent(), NoTangent())
    of_f, of_x, of_a, of_g = tangents[2 .+ kernel.parameters]
    @test of_f isa Tangent{typeof(f)} && of_f.slope == 3
    @test agree(of_x, Float32[0, 4.5]) && of_a === NoTangent() && of_g === 18.0
    @test all(==(ZeroTangent()), back(ZeroTangent())[3:end])
end
