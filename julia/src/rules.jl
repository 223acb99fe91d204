# Base's functions as ricci's operations. A rule takes the tracer and the arguments, of which some are symbolic. If it
# gives `nothing`, Base's own method is traced instead, which is how operands of mixed types come to be promoted.

const RULES = IdDict{Any,Function}()

const Float = Union{Float16,Float32,Float64}
const Inexact = Union{Float,ComplexF32,ComplexF64}
const Whole = Union{Int8,Int16,Int32,Int64,UInt8,UInt16,UInt32,UInt64}

@nospecialize

"The one type of `count` numbers, if it is among `Types`."
function common_type(arguments::Vector{Any}, count::Int, Types)
    length(arguments) == count && all(is_number, arguments) || return nothing
    T = type_of(arguments[1])
    return T <: Types && all(argument -> type_of(argument) === T, arguments) ? T : nothing
end

"Adds a case to the rule for `f`. The latest is tried first."
function rule(case::Function, f)
    earlier = get(RULES, f, nothing)
    RULES[f] = function (t::Tracer, arguments::Vector{Any})
        result = case(t, arguments)
        return result === nothing && earlier !== nothing ? earlier(t, arguments) : result
    end
end

"For `count` numbers of one type. The case takes the tracer, the type and the numbers."
function rule(case::Function, f, count::Int, Types)
    rule(f) do t, arguments
        T = common_type(arguments, count, Types)
        T === nothing ? nothing : case(t, T, arguments...)
    end
end

operation_rule(f, operation::Symbol, count::Int, Types, result = identity) =
    rule((t, T, operands...) -> apply(operation, result(T), operands...), f, count, Types)

# Arithmetic

for (f, operation) in ((+) => :add, (-) => :subtract, (*) => :multiply)
    operation_rule(f, operation, 2, Union{Whole,Inexact})
end
operation_rule(-, :negate, 1, Union{Whole,Inexact})
operation_rule(/, :divide, 2, Inexact)
operation_rule(abs, :abs, 1, Union{Signed,Inexact}, real)
operation_rule(conj, :conj, 1, Complex)
operation_rule(angle, :angle, 1, Complex, real)
operation_rule(copysign, :copysign, 2, Float)
operation_rule(atan, :atan2, 2, Float)
operation_rule(min, :min, 2, Union{Whole,Float})
operation_rule(max, :max, 2, Union{Whole,Float})
for f in (isnan, isinf, isfinite)
    operation_rule(f, nameof(f), 1, Inexact, Returns(Bool))
end
rule((t, T, x) -> t(/, one(T), x), inv, 1, Complex)
rule((t, T, a, b, c) -> t(+, t(*, a, b), c), muladd, 3, Inexact)
rule((t, T, x) -> t(<, t(copysign, one(T), x), zero(T)), signbit, 1, Float)
rule((t, T, x, y) -> select(t(signbit, y), t(-, x), x), flipsign, 2, Union{Signed,Float})

# As a minimum and a maximum, which a scan can summarise.
rule(clamp) do t, arguments
    length(arguments) == 3 && all(bound -> bound isa Element && bound isa Real, arguments[2:3]) || return nothing
    x, low, high = arguments
    x isa Value && x.type <: Real && low <= high ? t(min, t(max, x, low), high) : nothing
end

# Complex numbers

complex_of(T, re, im) = apply(:add, T, cast(T, re), apply(:multiply, T, cast(T, im), T(0, 1)))

for f in (+, -, *, /, ==, ^)
    rule(f) do t, arguments
        length(arguments) == 2 && all(argument -> type_of(argument) <: Number, arguments) || return nothing
        A, B = map(type_of, arguments)
        T = promote_type(A, B)
        A !== B && T <: Complex && is_element(T) || return nothing
        t(f, t(convert, T, arguments[1]), t(convert, T, arguments[2]))
    end
end

# Comparisons and bits

operation_rule(==, :equal, 2, Element, Returns(Bool))
operation_rule(!=, :not_equal, 2, Element, Returns(Bool))
rule(<, 2, Union{Whole,Float}) do t, T, a, b
    is_natural(a) && b isa Real && b <= 0 ? false : apply(:less, Bool, a, b)
end
rule(<=, 2, Union{Whole,Float}) do t, T, a, b
    T <: Whole && is_natural(b) && a isa Real && a <= 0 ? true : apply(:less_equal, Bool, a, b)
end

# Base compares an integer with a float exactly, at a cost that a constant seldom needs.
for f in (==, !=, <, <=)
    rule(f) do t, arguments
        length(arguments) == 2 || return nothing
        for (value, constant) in (arguments, reverse(arguments))
            value isa Value && value.type <: Float && constant isa Whole && value.type(constant) == constant || continue
            return t(f, (cast(value.type, argument) for argument in arguments)...)
        end
        return nothing
    end
end

for (f, operation) in ((&) => :bit_and, (|) => :bit_or, xor => :bit_xor)
    operation_rule(f, operation, 2, Integer)
end
rule((t, T, a, b) -> both(a, b), &, 2, Bool)
rule((t, T, a, b) -> either(a, b), |, 2, Bool)
rule((t, T, a) -> not(a), !, 1, Bool)
operation_rule(~, :invert, 1, Whole)

for f in (<<, >>, >>>)
    rule(f) do t, arguments
        length(arguments) == 2 && type_of(arguments[1]) <: Whole || return nothing
        x, count = arguments
        type_of(count) <: Unsigned && is_number(count) || return nothing
        T = f === (>>>) ? unsigned(type_of(x)) : type_of(x)
        count = cast(T, t(min, count, type_of(count)(64)))
        cast(type_of(x), apply(f === (<<) ? :shift_left : :shift_right, T, cast(T, x), count))
    end
end

# Division. ricci's rounds down, and gives 0 for a divisor of 0.

function check_divisor(t::Tracer, T, a, b; may_overflow::Bool)
    holds = t(!=, b, zero(T))
    if may_overflow && T <: Signed && !is_natural(a) && !is_natural(b)
        holds = both(holds, either(t(!=, a, typemin(T)), t(!=, b, -one(T))))
    end
    check(t, holds, Failure(DivideError, DivideError()))
end

"Whether rounding down is not rounding towards zero."
rounds_away(t::Tracer, T, a, b) =
    both(t(xor, t(<, a, zero(T)), t(<, b, zero(T))), apply(:not_equal, Bool, apply(:modulo, T, a, b), zero(T)))

rule(div, 2, Whole) do t, T, a, b
    check_divisor(t, T, a, b; may_overflow = true)
    down, away = apply(:floor_divide, T, a, b), rounds_away(t, T, a, b)
    away === false ? down : t(+, down, cast(T, away))
end
rule(div) do t, arguments
    T = length(arguments) == 3 && arguments[3] === RoundDown ? common_type(arguments[1:2], 2, Whole) : nothing
    T === nothing && return nothing
    check_divisor(t, T, arguments[1], arguments[2]; may_overflow = true)
    apply(:floor_divide, T, arguments[1], arguments[2])
end
rule(rem, 2, Whole) do t, T, a, b
    check_divisor(t, T, a, b; may_overflow = false)
    down = apply(:modulo, T, a, b)
    select(rounds_away(t, T, a, b), t(-, down, b), down)
end
rule(mod, 2, Whole) do t, T, a, b
    check_divisor(t, T, a, b; may_overflow = false)
    apply(:modulo, T, a, b)
end
rule((t, T, x) -> t(!=, t(&, x, one(T)), zero(T)), isodd, 1, Whole)
operation_rule(mod, :modulo, 2, Float)
rule((t, T, a, b) -> t(copysign, apply(:modulo, T, t(abs, a), t(abs, b)), a), rem, 2, Float)

# Powers

operation_rule(^, :power, 2, Complex)
rule(^, 2, Float) do t, T, x, y
    is_real = either(not(t(<, x, zero(T))), not(t(<, t(floor, y), y)))
    check(t, is_real, Failure(DomainError, "a negative number is raised to a fraction"))
    apply(:power, T, x, y)
end
rule(^) do t, arguments
    length(arguments) == 2 && is_number(arguments[1]) && type_of(arguments[2]) <: Whole || return nothing
    x, n = arguments
    T = type_of(x)
    if T <: Float
        # A float may round an odd exponent to an even one.
        n isa Whole && T(n) == n && return apply(:power, T, x, T(n))
        power = cast(T, apply(:power, Float64, cast(Float64, x), cast(Float64, n)))
        is_rounded = both(t(isodd, n), t(<, 0x1p53, t(abs, t(*, 1 + eps(), cast(Float64, n)))))
        return select(is_rounded, t(copysign, power, x), power)
    elseif T <: Complex
        return n isa Whole && 1 <= n <= 64 ? foldl((a, _) -> t(*, a, x), 2:n; init = x) : nothing
    end
    is_negative = t(<, n, zero(type_of(n)))
    is_unit = either(t(==, x, one(T)), t(==, x, -1))
    check(t, either(not(is_negative), is_unit), Failure(DomainError, "an integer is raised to a negative power"))
    T === Bool && return either(t(==, n, 0), x)
    # Unsigned powers have the same low bits, and a unit's depends only on the exponent's lowest.
    cast(T, apply(:power, UInt64, cast(UInt64, x), cast(UInt64, n)))
end

# Functions of floats

for f in (exp, exp2, expm1, sqrt, log, log2, log10, log1p, sin, cos, tan, sinh, cosh, tanh, asin, acos, atan, asinh,
          acosh, atanh)
    operation_rule(f, nameof(f), 1, Inexact)
end
operation_rule(cbrt, :cbrt, 1, Float)
rule((t, T, x) -> apply(:power, T, T(10), x), exp10, 1, Float)
for f in (exp2, exp10)
    rule((t, T, x) -> t(f, t(float, x)), f, 1, Whole)
end
rule(hypot) do t, arguments
    length(arguments) == 2 && all(argument -> type_of(argument) <: Real, arguments) || return nothing
    T = float(promote_type(map(type_of, arguments)...))
    T <: Float ? apply(:hypot, T, (t(convert, T, argument) for argument in arguments)...) : nothing
end
rule((t, T, x) -> tuple_of(Any[t(sin, x), t(cos, x)]), sincos, 1, Float)

function domain_rule(is_outside::Function, functions, what::String)
    for f in functions
        rule(f, 1, Float) do t, T, x
            check(t, not(is_outside(t, T, x)), Failure(DomainError, "$f is given $what"))
            apply(nameof(f), T, x)
        end
    end
end
domain_rule((t, T, x) -> t(<, x, zero(T)), (sqrt, log, log2, log10), "a negative number")
domain_rule((t, T, x) -> t(<, x, -one(T)), (log1p,), "a number below -1")
domain_rule((t, T, x) -> t(<, x, one(T)), (acosh,), "a number below 1")
domain_rule((t, T, x) -> t(<, one(T), t(abs, x)), (asin, acos, atanh), "a number outside [-1, 1]")
domain_rule((sin, cos, tan), "an infinity") do t, T, x
    is_integer = x.operation === :cast && type_of(x.operands[1]) <: Integer && T !== Float16
    !is_integer && t(isinf, x)
end

for (plain, fast) in Base.FastMath.fast_op
    isdefined(Base, plain) && isdefined(Base.FastMath, fast) || continue
    rule(getglobal(Base.FastMath, fast)) do t, arguments
        was_fast, t.is_fast = t.is_fast, true
        is_literal_power = plain === :^ && arguments[end] isa Val
        result = is_literal_power ? t(Base.literal_pow, ^, arguments...) : trace(t, getglobal(Base, plain), arguments)
        t.is_fast = was_fast
        result
    end
end

# Rounding and conversion

const ROUNDINGS = (RoundNearest => :round, RoundDown => :floor, RoundUp => :ceil, RoundToZero => :trunc)

for (mode, name) in ROUNDINGS
    f = getglobal(Base, name)
    operation_rule(f, name, 1, Float)
    rule(round) do t, arguments
        arguments[end] === mode && type_of(arguments[end-1]) <: Float ? trace(t, f, arguments[1:end-1]) : nothing
    end
    rule(f) do t, arguments
        length(arguments) == 2 && is_element(arguments[1]) && arguments[1] <: Integer || return nothing
        type_of(arguments[2]) <: Float ? t(convert, arguments[1], t(f, arguments[2])) : nothing
    end
end

function convert_rule(t::Tracer, arguments::Vector{Any})
    length(arguments) == 2 && is_element(arguments[1]) && arguments[2] isa Value || return nothing
    T, x = arguments
    S = x.type
    inexact = Failure(InexactError, T)
    if S <: Complex && T <: Real
        check(t, t(==, apply(:imag, real(S), x), 0), inexact)
        return t(convert, T, apply(:real, real(S), x))
    elseif S <: Float && T <: Integer
        x.operation in (:round, :floor, :ceil, :trunc) || check(t, t(==, t(trunc, x), x), inexact)
        wide = S === Float16 ? cast(Float32, x) : x
        low, past = wide.type(typemin(T)), wide.type(Float64(typemax(T)) + 1)
        check(t, both(t(<=, low, wide), t(<, wide, past)), inexact)
    elseif T <: Integer
        typemin(S) < typemin(T) && check(t, t(<=, S(typemin(T)), x), inexact)
        typemax(S) > typemax(T) && check(t, t(<=, x, S(typemax(T))), inexact)
    end
    return cast(T, x)
end
rule(convert_rule, convert)

rule(rem) do t, arguments
    length(arguments) == 2 && is_element(arguments[2]) && arguments[2] <: Whole || return nothing
    arguments[1] isa Value && arguments[1].type <: Integer ? cast(arguments[2], arguments[1]) : nothing
end
rule(unsafe_trunc) do t, arguments
    is_element(arguments[1]) && arguments[2] isa Value ? cast(arguments...) : nothing
end

"For what Base writes with no function between."
function intrinsic_rule(name::Symbol, arguments::Vector{Any})
    name === :not_int && type_of(arguments[1]) === Bool && return not(arguments[1])
    keeps_bits = name === :bitcast && is_element(arguments[1]) && arguments[1] <: Whole &&
        type_of(arguments[2]) <: Whole
    return keeps_bits ? cast(arguments...) : nothing
end

# Arrays. ricci sees their dimensions in reverse, so that its row-major order is Julia's column-major one.

extent(array::ArrayName, d::Integer) =
    d > ndims(array.type) ? 1 : from_text("$(array.text).shape[$(ndims(array.type) - d)]", Int, true)
extents(array::ArrayName) = Any[extent(array, d) for d in 1:ndims(array.type)]
axis_of(extent) = composite(Base.OneTo{Int}, Any[extent])

"`whole` takes the tracer and the array, and `along` the extent of a dimension that is given."
function array_rule(whole::Function, f, along = nothing)
    rule(f) do t, arguments
        arguments[1] isa ArrayName || return nothing
        length(arguments) == 1 && return whole(t, arguments[1])
        along !== nothing && length(arguments) == 2 && arguments[2] isa Integer && arguments[2] >= 1 || return nothing
        along(extent(arguments...))
    end
end

function element_count(t::Tracer, array::ArrayName)
    all = extents(array)
    return length(all) == 1 ? all[1] : trace(t, *, Any[1, all...])
end

array_rule(element_count, length)
array_rule(element_count, lastindex, identity)
array_rule((t, array) -> 1, firstindex, Returns(1))
array_rule((t, array) -> tuple_of(extents(array)), size, identity)
array_rule((t, array) -> tuple_of(Any[axis_of(n) for n in extents(array)]), axes, axis_of)
array_rule((t, array) -> axis_of(element_count(t, array)), eachindex)
array_rule((t, array) -> t(==, element_count(t, array), 0), isempty)
array_rule((t, array) -> ndims(array.type), ndims)
array_rule((t, array) -> eltype(array.type), eltype)

@specialize
