# Each operator and function on awkward numbers of several types: Julia's value and type, or Julia's exception.

samples(::Type{Bool}) = [false, true]
samples(T::Type{<:Integer}) = unique([typemin(T), typemax(T), ([0, 1, 2, 3, 7, 65, -1, -2, -7] .% T)...])
samples(T::Type{<:AbstractFloat}) = T[0, -0.0, 0.5, 1, 1.5, 2.5, 3, 300, -0.5, -1, -2.5, -7, Inf, -Inf, NaN]
samples(::Type{Complex{T}}) where {T} = Complex{T}[1, 0.5 + 2im, -3 - 0.25im]

outcome(f, arguments...) = try f(arguments...) catch error; error end

# Kernels take a while to compile, so one function stands for many: `k` says which.
@generated several(::Val{fs}, k, xs...) where {fs} = foldr((j, rest) -> :(k == $j ? $(fs[j])(xs...) : $rest),
                                                           1:length(fs)-1; init = :($(fs[end])(xs...)))

"Functions that give one type are tested in one kernel."
function test_meanings(functions, types...)
    groups = Dict{Type,Vector{Any}}()
    for f in functions
        push!(get!(Vector{Any}, groups, Base.promote_op(f, types...)), f)
    end
    for (T, group) in groups
        @assert isconcretetype(T) "$group of $types"
        cases = [(k, case...) for k in eachindex(group) for case in Iterators.product(map(samples, types)...)]
        expected = Any[outcome(group[case[1]], case[2:end]...) for case in cases]
        function run(chosen)
            columns = [S[case[k] for case in cases[chosen]] for (k, S) in enumerate((Int, types...))]
            return (length(types) == 1 ? ONE : TWO)(Val(Tuple(group)), columns...)
        end
        named(k) = (group[cases[k][1]], cases[k][2:end]...)
        good = findall(value -> value isa Number, expected)
        @test [named(k) => (value, expected[k]) for (k, value) in zip(good, run(good)) if !agree(value, expected[k])] ==
            []
        # Julia cannot negate the lowest exponent.
        bad = findall(value -> value isa Union{DomainError,DivideError,InexactError}, expected)
        filter!(k -> cases[k][end] !== typemin(Int) || !(cases[k][2] isa Float32), bad)
        @test [named(k) for k in bad if typeof(outcome(run, [k])) !== typeof(expected[k])] == []
    end
end

const ONE = @ricci (fs, k, x) -> y[i] := several(fs, k[i], x[i])
const TWO = @ricci (fs, k, x, z) -> y[i] := several(fs, k[i], x[i], z[i])

const COMPARISONS = [==, !=, <, <=, >, >=]
const ARITHMETIC = [+, -, *, /, min, max]
const DIVISIONS = [÷, %, mod, fld, cld]

@testset "$A and $B" for (A, B) in [(Int64, Int64), (Int8, Int8), (UInt8, UInt8), (Int32, Int64), (Int64, UInt64)]
    test_meanings([COMPARISONS; ARITHMETIC; DIVISIONS; [^, &, |, xor, <<, >>, >>>, mod1]], A, B)
end

@testset "$A and $B" for (A, B) in [(Float64, Float64), (Float32, Float64), (Float32, Int64), (Float16, Float16)]
    test_meanings([COMPARISONS; ARITHMETIC; [^, copysign, flipsign, hypot, atan]; A === B ? DIVISIONS : []], A, B)
end

@testset "Bool and $B" for B in (Bool, Int8, Float32)
    test_meanings([COMPARISONS; ARITHMETIC; B <: Integer ? [&, |, xor, ^] : []], Bool, B)
end

@testset "complex numbers" begin
    test_meanings([+, -, *, /, ==, !=], ComplexF64, ComplexF32)
    test_meanings([-, abs, abs2, conj, real, imag, angle, exp, sqrt, log, inv, x -> x^5, x -> 2im * x + 1.5,
                   x -> Float32(x)], ComplexF32)
end

@testset "functions of $T" for T in (Float64, Float32, Int32)
    test_meanings([-, abs, abs2, sign, signbit, inv, float, one, iszero, isnan, isinf, isfinite, isinteger, sqrt, cbrt,
                   exp,
                   exp2, expm1, log, log2, log10, log1p, sin, cos, atan, asin, acos, sinh, cosh, tanh, asinh, acosh,
                   atanh, round, floor, ceil, trunc, x -> x^2, x -> x^-1, x -> x^-3, x -> x^7, x -> 2^x, x -> 0.1x,
                   x -> clamp(x, -1, 2), x -> muladd(x, 2, 1), x -> x / 2 * (1 // 3), x -> x < π, x -> x == 2^53 + 1],
                  T)
end

@testset "conversions of $T" for T in (Float64, Int64, UInt8)
    test_meanings([x -> Int8(x), x -> UInt64(x), x -> Int(x), x -> Bool(x), x -> Float32(x), x -> round(Int8, x),
                   x -> floor(Int, x), x -> ceil(UInt64, x),
                   x -> trunc(Int, x), (T <: Integer ? [x -> x % Int8, iseven, isodd, ~] : [])...], T)
end

@testset "in the macro's own syntax" begin
    n, x, g = Int32[-7, 0, 5, typemax(Int32)], Float32[-1.5, 0, 2, 3], 0.1
    @test agree((@ricci y[i] := n[i] ÷ 2 + n[i] % 3 + n[i]^2), @. n ÷ 2 + n % 3 + n^2)
    @test agree((@ricci y[i] := 0 < n[i] <= 5 || !(x[i] > -1) && true), @. (0 < n <= 5) | !(x > -1))
    @test agree((@ricci y[i] := n[i] != 0 ? 10 ÷ n[i] : ifelse(x[i] < 1, 1, 2)), [-1, 1, 2, 0])
    @test agree((@ricci y[i] := g * x[i]), g * x)
    @test agree((@ricci y[i] := x[i] > 0 ? x[i] : 0), max.(x, 0))
    @test agree((@ricci y[i] := complex(x[i], 1) * im), complex.(x, 1) * im)
    @test agree((@ricci y[t] := n[t] + get(y, t - 1, Int32(0))), accumulate(+, n))
    @test agree((@ricci y[i] := @fastmath sqrt(x[i])), [NaN32; sqrt.(x[2:4])])

    @test agree((@ricci @fastmath y[i] := log(x[i])), [NaN32; log.(x[2:4])])

    c, a = Int8[126, 0], [1, 2]
    @ricci c[a[i]] += 1
    @test c == [127, 1]
    @test_throws InexactError @ricci c[a[i]] += 1
    @test c == [127, 1]
    @ricci c[a[i]] += Int8(1)
    @test c == [-128, 2]
    @test_throws InexactError @ricci n[i] = x[i]
    @ricci n[i] = 2x[i]
    @ricci n[i] ÷= 2
    @test n == [-1, 0, 2, 3]
end
