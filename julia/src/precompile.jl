# Translates some programs while the package is precompiled, which needs no library, so that a first call need not
# compile the translator.

function translate_examples()
    h(x) = x > 0 ? sqrt(x) + log(2x) : x^2
    V, M, I = Vector{Float32}, Matrix{Float64}, Vector{Int32}
    values = Dict(:A => M, :x => V, :a => I, :c => V, :g => Float64, :n => Int, :h => typeof(h))
    for example in (
        :(y[b, t] := A[b, t] + 0.99 * 0.95 * get(y, (b, t - 1), 0)),
        :(c[a[i]] += x[i] / g),
        :(z[i] := h(sum[j](A[i, j] * x[j])) - argmin[j in 1:n](x[j]; where = j != i)),
        :((A, x) -> z[i] := A[i, j] * x[j]),
        quote
            s = 0
            y = zeros(Int32, length(x))
            for t in reverse(eachindex(x))
                s = x[t] < 0 && a[t] ÷ 2 % 3 == 1 ? max(s, exp(x[end])) : s
                if s > 1
                    y[t] = round(Int, s)
                end
            end
        end,
    )
        line = LineNumberNode(1, :none)
        expand(Base, line, (example,))
        p = Parser(Base, line)
        program = parse_program(p, isexpr(example, :->) ? example.args[2] : example, String[], nothing)[1]
        types = (get(() -> typeof(constant(getglobal(Base, x))), values, x) for x in p.arguments)
        source = translate(program, Tuple(p.roles), Tuple{types...})[1]
        in_own_words(source, source.lines[1])
    end
end

if ccall(:jl_generating_output, Cint, ()) == 1
    translate_examples()
    precompile(specialize, (Site, Tuple, DataType))
    precompile(create_kernel, (String, Vector{String}, Vector{Traced}))
    precompile(run_for_results, (Handle, Ptr{CArgument}, Cursor, Ptr{Cvoid}, Any, Vector{Any}, Vector{Any}))
end
