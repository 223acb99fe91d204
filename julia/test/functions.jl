const MAP = @ricci (f, x) -> y[i] := f(x[i])

kind(x::Float32) = 1
kind(x::Integer) = 2
kind(x) = 3

function horner(x::T, coefficients...; scale = one(T)) where {T}
    total = zero(T)
    for c in coefficients
        total = total * x + c
    end
    return scale * total
end

function piecewise(x)
    x < -1 && return -one(x)
    y = x > 0.5 ? x^2 : x
    if x > 1
        y, z = sincos(y)
        y *= z
    end
    return y
end

struct Affine{T}
    slope::T
    offset::T
end
(f::Affine)(x) = f.slope * x + f.offset

rate = 2.0
const SETTING = Ref(3)
scaled(x) = rate * x + SETTING[]
changing(x) = x + 1
recursive(v) = v < 1 ? v : recursive(v / 2)

@testset "tracing" begin
    x = Float32[-2, -0.5, 0, 0.75, 1.5]
    for f in (kind, piecewise, Affine(2, 1), abs ∘ Base.Fix2(-, 1), v -> horner(v, 1, 2, 3; scale = 2),
              v -> evalpoly(v, (1, 2.5)),
              v -> v isa Float32 ? eps(typeof(v)) : v, v -> (3, 4, 5)[1+(v>0)+(v>1)], v -> sum(k -> v^k, (1, 2, 3)))
        @test agree(MAP(f, x), f.(x))
    end
    @test MAP(kind, [1]) == [2] && MAP(kind, [1.0]) == [3]
    @test (@ricci (s[i], c[i]) := sincos(x[i])) isa Tuple && s ≈ sin.(x) && c ≈ cos.(x)
    let exp = v -> 2v, + = -
        @test (@ricci y[i] := exp(x[i]) + 1) == 2x .- 1
    end
end

@testset "a closure's numbers are arguments" begin
    x, by = [1.0, 2.0], a -> v -> a * v
    @test MAP(by(2.0), x) == 2x
    kernel = MAP.site.specializations[1].kernel
    @test MAP(by(3.0), x) == 3x && MAP.site.specializations[1].kernel === kernel
end

@testset "globals and new methods are seen" begin
    x = [1.0, 2.0]
    @test MAP(scaled, x) == [5, 7]
    global rate = 3.0
    SETTING[] = 0
    @test MAP(scaled, x) == [3, 6]
    global rate = 1im
    @test MAP(scaled, x) == [1im, 2im]
    @test MAP(changing, x) == [2, 3]
    @eval changing(x::Float64) = x + 2
    @test invokelatest(MAP, changing, x) == [3, 4]
end

@testset "a function's own exceptions" begin
    positive(v) = (v > 0 || throw(ArgumentError("not positive")); v)
    checked(v) = (@assert v < 2; v == 0 ? error("it is $v") : v)
    @test MAP(positive, [1.0]) == MAP(checked, [1.0]) == [1]
    @test_throws ArgumentError("not positive") MAP(positive, [1.0, -1])
    @test_throws AssertionError MAP(checked, [2.0])
    @test_throws ErrorException MAP(checked, [0.0])
    @test_throws MethodError MAP(uppercase ∘ identity, [0.0])
end

@testset "what cannot be traced is refused" begin
    table, boxed, log = [1.0], 1, Float64[]
    boxed = 2
    endless(v) = (while v > 1; v /= 2 end; v)
    for (reason, f) in ("rand" => v -> v + rand(), "println" => v -> (println(v); v), "only numbers" =>
                        v -> table[1] * v,
                        "push!" => v -> (push!(log, v); v), "assigned again" => v -> boxed * v,
                        "write such a loop" => endless, "recursive" => recursive, "String" => v -> v > 0 ? v : "no",
                        "try" => v -> (try sqrt(v) catch; 0.0 end), "cannot compile" => v -> [v][1], "Nothing" =>
                        v -> nothing)
        @test_throws reason MAP(f, [1.0])
    end
    @test isempty(log)
end
